"""What `edgeinspect doctor` checks, and its wiring test."""
