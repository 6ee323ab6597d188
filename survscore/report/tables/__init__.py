"""One description of each table, which every format renders."""
