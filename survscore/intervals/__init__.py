"""Intervals of a number: round thresholds, their words, and the matrix that codes them."""
