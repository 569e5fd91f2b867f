"""Captioners from transformers, tuned through LoRA."""
