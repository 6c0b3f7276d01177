"""Signals on wires: GPIO lines and the camera's own outputs."""
