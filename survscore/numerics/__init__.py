"""Arrays in, arrays out. Nothing here knows about formulas, tables or results."""
