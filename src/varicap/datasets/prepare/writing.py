"""Writing a dataset folder, so that a half-made one is never taken for a whole one."""

import glob
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from varicap.core.errors import VaricapError
from varicap.core.files import DamagedError, atomic, read_manifest, write_json
from varicap.core.ownership import FolderKind, check_folder, mark, remove
from varicap.datasets import dataset
from varicap.datasets.encoders.encoder import EncoderSpec
from varicap.datasets.prepare.entries import Entry, Problems
from varicap.datasets.store import PROGRESS, STORE_FILES, FeatureStore, store_name
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.vocabulary import Vocabulary

DATASET = FolderKind("dataset")


def check_destination(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder that holds anything but a dataset, and a finished one unless asked."""
    check_folder(folder, DATASET)
    if (folder / dataset.MANIFEST).exists() and not (folder / dataset.UNFINISHED).exists():
        if not overwrite:
            raise VaricapError(
                f"{folder} already holds a dataset.", "change {out}", "pass {overwrite:True}"
            )
        with suppress(DamagedError):  # which is what --overwrite is for
            read_manifest(folder / dataset.MANIFEST, "dataset", dataset.FORMAT_VERSION)


def begin(folder: Path, store: str | None) -> Path:
    """Mark the folder as unfinished, clear it of all stores but `store`, and return their home."""
    mark(folder, DATASET)
    (folder / dataset.UNFINISHED).write_text("Run the same `varicap prepare` command again.\n")
    (folder / dataset.MANIFEST).unlink(missing_ok=True)
    for other in list((folder / dataset.STORES).glob("*/regions.i32")):
        if other.parent.name != store:
            inside = f"{dataset.STORES}/{glob.escape(other.parent.name)}"
            remove(folder, *(f"{inside}/{name}" for name in (*STORE_FILES, ".lock")))
    return folder / dataset.STORES


def finish(
    folder: Path,
    entries: Sequence[Entry],
    *,
    store: FeatureStore | EncoderSpec,
    vocabulary: Vocabulary,
    tokenizer: str,
    photo_folder: Path | None,
    problems: Problems,
) -> None:
    """Write all but the features, and then declare the dataset whole.

    In place of the `store`, there may be the encoder that will fill it.
    """
    ids, splits = [entry.id for entry in entries], [entry.split for entry in entries]
    images: dict[str, object] = {"id": ids, "split": splits, "photo": [e.photo for e in entries]}
    images["digest"] = [entry.digest for entry in entries]
    categories = [entry.categories for entry in entries]
    if any(categories):
        images["categories"] = categories
    write_json(folder / dataset.IMAGES, images, indent=None)
    write_json(folder / dataset.PROBLEMS, problems.found)
    vocabulary.save(folder / dataset.VOCABULARY)
    training = (
        [text.split() for text in e.words] for e in entries if e.split == "train" and e.words
    )
    DocumentFrequencies.count(training).save(folder / dataset.FREQUENCIES)
    if isinstance(store, FeatureStore):
        name, features, pending = store.path.name, store.digest, {}
    else:
        name, pending = store_name(store), {"encoder": store.to_json()}
        features = json.dumps([pending, images["digest"]])
    content = [
        _write_lines(folder / dataset.CAPTIONS, (entry.captions for entry in entries)),
        _write_lines(folder / dataset.WORDS, (entry.words for entry in entries)),
        *(ids, splits, tokenizer, vocabulary.words, features),
        *([categories] if any(categories) else []),
    ]
    # The lowest version that describes it, so that earlier releases read all that they can.
    lacks_captions = any(not (entry.captions or entry.split == "test") for entry in entries)
    manifest = {
        "format_version": 3 if lacks_captions else 2 if pending else 1,
        "tokenizer": tokenizer,
        "features": name,
        **pending,
        "photo_folder": None if photo_folder is None else _seen_from(folder, photo_folder),
        "fingerprint": hashlib.sha256(json.dumps(content).encode()).hexdigest(),
    }
    write_json(folder / dataset.MANIFEST, manifest)
    (folder / dataset.UNFINISHED).unlink()
    (folder / dataset.STORES / name / PROGRESS).unlink(missing_ok=True)


def _write_lines(path: Path, values: Iterable[list[str]]) -> str:
    """Write JSON Lines, and return their digest."""
    digest = hashlib.sha256()
    with atomic(path) as partial, partial.open("wb") as file:
        for value in values:
            line = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
            file.write(line)
            digest.update(line)
    return digest.hexdigest()


def _seen_from(folder: Path, photo_folder: Path) -> str:
    """Return a relative path if the photos lie next to the dataset, so both can move together."""
    folder, photo_folder = folder.resolve(), photo_folder.resolve()
    if photo_folder.is_relative_to(folder.parent):
        return Path(os.path.relpath(photo_folder, folder)).as_posix()
    return str(photo_folder)
