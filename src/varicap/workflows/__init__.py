"""The commands that join several packages."""
