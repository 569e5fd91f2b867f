"""Choosing a set of captions from any pool. No torch."""
