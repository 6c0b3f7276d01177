"""This package wraps the operating system: files, child processes and priorities."""
