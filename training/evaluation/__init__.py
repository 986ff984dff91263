"""Scoring: seeded channel draws, image metrics and result files."""
