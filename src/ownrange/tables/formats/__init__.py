"""Load a file of any format into a table of cells."""
