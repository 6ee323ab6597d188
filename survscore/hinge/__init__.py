"""The linear program of eq. 3 and eq. 5, and its solvers."""
