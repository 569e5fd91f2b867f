"""The stages from a photo to its set of captions, and their defaults. It needs no torch."""
