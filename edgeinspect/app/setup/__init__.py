"""The guided set-up: from a camera and some parts to a validated recipe."""
