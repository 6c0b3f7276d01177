"""Trains `outline`, whose output is a map of defects: it learns the verdict and the outlines together."""
