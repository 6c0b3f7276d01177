"""What a user does with edgeinspect. The command line and the page both call these."""
