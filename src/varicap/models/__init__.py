"""Captioning architectures and their shared layers."""
