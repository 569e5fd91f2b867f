"""Filling a feature store, by encoding photos or by copying ready-made features."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from varicap.data.encoders import Encoder, EncoderSpec
from varicap.data.entries import Entry
from varicap.data.feature_files import FeatureFiles
from varicap.data.photos import load_photo
from varicap.data.regions import as_rows, read_regions
from varicap.data.store import PROGRESS, FeatureStore, StoreWriter
from varicap.data.threads import read_ahead
from varicap.progress import progress, say

PHOTOS_AT_ONCE = 16


def encode_photos(
    path: Path, photos: Sequence[Path], spec: EncoderSpec, encoder: Encoder
) -> FeatureStore:
    """Encode `photos` into the store at `path`, continuing an interrupted run of the same job."""
    interrupted = (path / PROGRESS).exists()
    with StoreWriter(path, spec, _job(photos, spec)) as writer:
        if writer.images:
            say(f"Resuming: {writer.images:,} of {len(photos):,} photos are already encoded.")
        elif interrupted:
            say("The photos or the encoder changed since the interruption, so it starts again.")
        loaded = read_ahead(lambda p: encoder.shrink(load_photo(p)), photos[writer.images :])
        with progress("Encoding", len(photos), done=writer.images) as advance:
            while batch := list(islice(loaded, PHOTOS_AT_ONCE)):
                features, boxes = encoder(batch)
                for rows in features:
                    place = f"The encoding of {photos[writer.images]}"
                    writer.append(as_rows(rows, place), boxes)
                # Only between batches, so that a resumed run forms the same ones.
                writer.checkpoint_if_due()
                advance(len(batch))
        return writer.finish()


def copy_features(
    path: Path,
    entries: Sequence[Entry],
    spec: EncoderSpec | None,
    features: FeatureFiles,
    boxes: FeatureFiles | None,
) -> FeatureStore:
    # Never resumed: copying takes no longer than the checks that would come before it.
    with (
        StoreWriter(path, spec, job=uuid.uuid4().hex) as writer,
        progress("Copying features", len(entries)) as advance,
    ):
        for rows, corners in read_ahead(lambda e: read_regions(e, features, boxes), entries):
            writer.append(rows, corners)
            advance()
        return writer.finish()


def _job(photos: Sequence[Path], spec: EncoderSpec) -> str:
    """A name that changes when the encoder, a photo or the photos' order does."""
    weights = sorted(Path(spec.name).glob("*")) if Path(spec.name).is_dir() else []
    digest = hashlib.sha256(json.dumps(spec.to_json()).encode())
    for path in (*weights, *photos):
        status = path.stat()
        digest.update(json.dumps([str(path), status.st_size, status.st_mtime_ns]).encode())
    return digest.hexdigest()
