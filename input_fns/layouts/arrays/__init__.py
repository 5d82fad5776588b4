"""Images that come as numbers: NumPy's files, IDX files, and tables with a column a pixel."""
