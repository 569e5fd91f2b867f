"""Accuracy and diversity metrics. Nothing here imports torch."""
