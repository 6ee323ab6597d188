"""What the fitting functions return. Each is frozen, and its methods delegate."""
