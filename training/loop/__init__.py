"""Training: the loop, its recipes and its run folder."""
