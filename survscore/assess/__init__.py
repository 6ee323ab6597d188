"""Judging a model: measures, validation, the Cox comparison and the bootstrap."""
