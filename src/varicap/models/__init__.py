"""The captioner protocol, and the models that meet it."""
