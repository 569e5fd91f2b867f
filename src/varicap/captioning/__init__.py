"""The pipeline that every command captions with, and its defaults. It needs no torch."""
