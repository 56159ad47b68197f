"""Scores of a given clustering."""
