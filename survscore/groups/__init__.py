"""Step 2: from any prognostic index to ordered risk groups."""
