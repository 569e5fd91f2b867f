"""A folder with a .txt file for each photo, and a caption on each of its lines."""

from varicap.errors import VaricapError, warn
from varicap.text.readers.folders import files_under
from varicap.text.readers.plain_text import read_text
from varicap.text.readers.records import PHOTO_SUFFIXES, Collector, is_photo_name, split_of_folder


def read_sidecars(collector: Collector) -> None:
    folder = collector.path
    texts = {name[: -len(".txt")]: name for name in files_under(folder, (".txt",))}
    photos = files_under(folder, PHOTO_SUFFIXES)
    # With no photos here, they are in another folder, and each text is named after one.
    pairs = {photo: texts.get(photo) or texts.get(photo.rpartition(".")[0]) for photo in photos}
    pairs = pairs or dict(texts)
    if not any(pairs.values()):
        raise VaricapError(
            f"{folder} has no metadata.jsonl, no metadata.csv and no .txt named after a photo. "
            "Name the caption file itself."
        )
    for image, text in pairs.items():
        lines = read_text(folder / text).split("\n") if text else []
        collector.add(
            text or image,
            image,
            [line for line in lines if line.strip()],
            file_name=image if is_photo_name(image) else None,
            split=split_of_folder(image),
        )
    if strays := sorted(set(texts.values()).difference(pairs.values())):
        warn(
            f"{folder}: {len(strays):,} .txt files, such as {strays[0]}, are beside no photo of "
            "their name and are not read."
        )
