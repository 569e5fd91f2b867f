"""The architectures that are trained from scratch, and the layers that they share."""
