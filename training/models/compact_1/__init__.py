"""The network of compact runs and weights in format 1, which cannot be moved onto today's."""
