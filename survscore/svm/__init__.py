"""Step 1 by a survival support vector machine: from a sample to an index of risk."""
