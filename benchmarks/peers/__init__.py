"""These workers run in the peers' own environment, and import nothing of edgeinspect."""
