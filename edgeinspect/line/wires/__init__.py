"""This package drives and reads wired signals: GPIO lines and the camera's own outputs."""
