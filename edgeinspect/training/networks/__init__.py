"""Each detector is a table of layers, and all share one set of blocks."""
