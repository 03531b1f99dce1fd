"""Reading and writing run directories and prediction files."""
