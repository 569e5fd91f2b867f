"""Asking OpenAI-compatible servers, and reading their replies."""
