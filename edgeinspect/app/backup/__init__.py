"""Packs a whole station into one file, and unpacks it on a spare."""
