"""Caption files of every supported format, recognised by their content."""

from varicap.captions.readers.detect import read_captions
from varicap.captions.readers.records import CaptionedImage, CaptionFile

__all__ = ["CaptionFile", "CaptionedImage", "read_captions"]
