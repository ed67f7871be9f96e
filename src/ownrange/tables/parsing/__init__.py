"""Read a column of cells as numbers, times or labels."""
