"""Where images come from, and how they are split."""

CROP = 32
"""The side of a training image."""
