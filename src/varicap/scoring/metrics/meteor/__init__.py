"""METEOR 1.5 for English (Denkowski and Lavie, 2014), with the original's scores."""
