"""A study's file, the order of its work, and its stored results."""
