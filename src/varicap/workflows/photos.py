"""Handing the image-text model, which needs torch, to scoring and selection, which don't."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from varicap.errors import VaricapError, list_ids
from varicap.files import StrPath
from varicap.text.names import PHOTO_SUFFIXES, ImageName, match_listing
from varicap.text.readers.folders import files_under

if TYPE_CHECKING:
    from varicap.scoring.photos import Photos

IMAGE_TEXT_HELP = "A hub id or folder of a model such as CLIP. By default SigLIP 2."


def photos_in(folder: StrPath | None, model: StrPath | None, device: str) -> "Photos | None":
    if folder is None:
        if model is not None:
            raise VaricapError("--image-text-model looks at photos. Pass --images.")
        return None
    if not Path(folder).is_dir():
        raise VaricapError(f"{folder} is not a folder. Give --images the folder of the photos.")
    from varicap.data.image_text import ImageText
    from varicap.devices import choose_device
    from varicap.scoring.photos import Photos

    listing = files_under(Path(folder), PHOTO_SUFFIXES)

    def find(images: Sequence[ImageName]) -> list[Path]:
        places = [each.place for each in match_listing(images, listing)]
        if lost := [image.id for image, at in zip(images, places, strict=True) if at is None]:
            raise VaricapError(
                f"{folder} has no photo, or several, for {list_ids(lost)}. Check --images."
            )
        return [Path(folder) / listing[place or 0] for place in places]

    return Photos(ImageText(model, choose_device(device)), find)
