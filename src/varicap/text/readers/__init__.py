"""Caption files of every supported format, recognised by their content."""

from varicap.text.readers.detect import read_captions
from varicap.text.readers.records import CaptionedImage, CaptionFile

__all__ = ["CaptionFile", "CaptionedImage", "read_captions"]
