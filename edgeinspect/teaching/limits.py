"""How many pictures teaching takes. The upper limits bound its time and memory."""

LEAST_GOOD = 5
MOST_GOOD, MOST_BAD = 200, 60
USUAL_CELLS = 576
MOST_GOOD_CELLS = MOST_GOOD * USUAL_CELLS
"""So a large input is learnt from fewer pictures."""
