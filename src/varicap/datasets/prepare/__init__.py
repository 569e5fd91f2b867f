"""Checking a user's captions, photos and features, and writing them as a dataset."""
