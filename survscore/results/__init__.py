"""What the user holds. Results are frozen, and their methods only delegate."""
