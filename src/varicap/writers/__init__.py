"""What writes a photo's captions: a local model, a server or a file."""
