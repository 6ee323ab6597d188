"""Functions of a follow-up and predictions. They know no model."""
