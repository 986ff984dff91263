"""Scoring: image metrics, curves and result files."""
