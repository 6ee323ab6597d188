"""Judging a model: validation, the Cox comparison and the bootstrap."""
