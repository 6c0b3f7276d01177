"""Takes each frame from its source through the recipe to a verdict, and tells the listeners."""
