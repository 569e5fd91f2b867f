"""Datasets, feature stores, image encoders and batches."""
