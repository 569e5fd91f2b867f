"""The scorer, its table of metrics, its results and their significance. No torch."""
