"""Image encoders: photos in, a pooled embedding and a grid of regions out."""
