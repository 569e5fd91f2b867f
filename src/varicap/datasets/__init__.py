"""Prepared datasets, their feature stores and their batches."""
