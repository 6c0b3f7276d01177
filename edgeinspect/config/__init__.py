"""This package defines the YAML config, with one module for each section."""
