"""Limits on input, all well above real use. docs/inputs.md states them."""

FORMULA_LENGTH = 20_000
NESTING = 50
TERMS = 5_000
LEVELS = 50
THRESHOLDS = 200
GROUPS = 20
STEPS = 100
POINTS = 1_000
TIMES = 100
KERNEL_ROWS = 5_000
FILE_BYTES = 200_000_000
