"""Models that check captions against their photo."""
