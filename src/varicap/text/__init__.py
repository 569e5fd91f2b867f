"""Caption files, tokenisers and vocabularies. Nothing here imports torch."""
