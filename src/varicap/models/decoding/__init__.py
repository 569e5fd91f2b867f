"""Ways to turn any captioner's next-word distribution into captions."""
