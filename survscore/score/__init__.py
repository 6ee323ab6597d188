"""Step 1: from a sample to a card of integer points."""
