"""Follow-up and what is estimated from it alone: life tables, pairs and Cox regression."""
