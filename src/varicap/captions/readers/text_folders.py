"""The captions in all of a folder's text files."""

from varicap.captions.names import is_photo_name, match_listing
from varicap.captions.readers.columns import ColumnNames
from varicap.captions.readers.plain_text import read_text
from varicap.captions.readers.records import Collector
from varicap.captions.readers.sidecars import TEXT_SUFFIXES, captions_of, is_one_text, text_owners
from varicap.captions.readers.values import captions_in
from varicap.core.errors import VaricapError, counted


def read_text_files(
    collector: Collector, names: list[str], photos: list[str] | None, chosen: ColumnNames
) -> bool:
    """Read the text files of the `photos` that no metadata has named, and say whether any had one.

    With None, the photos are elsewhere, and each text file is named after one.
    """
    has_metadata = bool(collector.images)
    texts = [name for name in names if name.lower().endswith(TEXT_SUFFIXES)]
    unlisted = _unlisted(photos, collector) if photos and has_metadata else photos or []
    owners, collector.unreadable = text_owners(collector.path, unlisted, texts)
    for text in texts if photos is None else ():
        owners.setdefault(text.rpartition(".")[0], []).append(text)
    if not (owners or has_metadata):
        return False
    for image in unlisted if photos and not has_metadata else owners:
        file_name = image if photos or is_photo_name(image) else None
        _read_texts(collector, image, file_name, owners.get(image, []), chosen)

    if has_metadata and (bare := [photo for photo in unlisted if photo not in owners]):
        collector.warn_once(
            f"the metadata leaves out {counted(len(bare), 'photo')}, such as {bare[0]}."
        )
    if strays := sorted(set(texts).difference(*owners.values())):
        collector.warn_once(
            f"passed over {counted(len(strays), 'text file')}, such as {strays[0]}, for having no "
            "photo that needs captions."
        )
    if whole := collector.descriptions:
        collector.warn_once(
            f"read {counted(len(whole), 'text file')} of paragraphs as one caption each, such as "
            f"{whole[0]}."
        )
    return bool(owners)


def _read_texts(
    collector: Collector, image: str, file_name: str | None, texts: list[str], chosen: ColumnNames
) -> None:
    """Read one photo's text files. One that can't be read fails that photo alone."""
    found = collector.add(image, image, [], file_name=file_name)
    try:
        for text in texts:
            entries = captions_of(content := read_text(collector.path / text))
            collector.add(text, image, captions_in(entries, chosen))
            if found and (fault := found.fault):
                found.fault = None
                raise VaricapError(fault)
            if is_one_text(content) and list(captions_in(entries, chosen)) == entries:
                collector.descriptions.append(text)
    except VaricapError as error:
        collector.unreadable[image] = str(error)


def _unlisted(photos: list[str], collector: Collector) -> list[str]:
    matches = match_listing(list(collector.images.values()), photos)
    listed = {place for match in matches for place in match.fitting}
    return [photo for place, photo in enumerate(photos) if place not in listed]
