"""Finding photos and shards, here or at a URL, and decoding them."""
