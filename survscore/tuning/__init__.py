"""Choosing settings by cross-validation, shared by scores, SVMs and groups."""
