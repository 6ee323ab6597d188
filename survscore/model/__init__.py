"""What a fit consists of: the model, the record of its development, and its tables."""
