"""Talking to the Hugging Face hub, and to chat servers."""
