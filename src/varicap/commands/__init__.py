"""Each command's options and its Python function."""
