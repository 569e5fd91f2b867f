"""BLIP, which is the default writer and the default judge, made quick."""
