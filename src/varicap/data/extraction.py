"""Filling a feature store, by encoding photos or by copying ready-made features."""

import hashlib
import io
import json
import uuid
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from varicap.data.encoders import Encoder, EncoderSpec, Floats
from varicap.data.entries import Entry
from varicap.data.feature_files import FeatureFiles
from varicap.data.photos import load_photo
from varicap.data.regions import as_rows, read_regions
from varicap.data.store import PROGRESS, FeatureStore, StoreWriter
from varicap.data.threads import read_ahead
from varicap.progress import progress, say
from varicap.team import Team

PHOTOS_AT_ONCE = 16


def encode_photos(
    path: Path, photos: Sequence[Path], spec: EncoderSpec, encoder: Encoder, team: Team
) -> FeatureStore:
    """Encode `photos` into the store at `path`, continuing an interrupted run of the same job.

    Only the team's leader calls this. The others call `help_encode`.
    """
    interrupted = (path / PROGRESS).exists()
    with StoreWriter(path, spec, _job(photos, spec)) as writer:
        if writer.images:
            say(f"Resuming: {writer.images:,} of {len(photos):,} photos are already encoded.")
        elif interrupted:
            say("The photos or the encoder changed since the interruption, so it starts again.")
        team.gather(writer.images)
        with progress("Encoding", len(photos), done=writer.images) as advance:
            for features in _encoded_batches(photos[writer.images :], encoder, team):
                for rows in features:
                    place = f"The encoding of {photos[writer.images]}"
                    writer.append(as_rows(rows, place), spec.boxes())
                # Only between batches, so that a resumed run forms the same ones.
                writer.checkpoint_if_due()
                advance(len(features))
        return writer.finish()


def help_encode(photos: Sequence[Path], encoder: Encoder, team: Team) -> None:
    done = team.gather(0)[0]
    for _ in _encoded_batches(photos[done:], encoder, team):
        pass


def _encoded_batches(photos: Sequence[Path], encoder: Encoder, team: Team) -> Iterator[Floats]:
    """Every batch's features in order. The team's members encode one batch each in turn."""
    starts = range(0, len(photos), PHOTOS_AT_ONCE)
    own = [
        photo for start in team.share(starts) for photo in photos[start : start + PHOTOS_AT_ONCE]
    ]
    loaded = read_ahead(lambda photo: encoder.shrink(load_photo(photo)), own)
    for _ in starts[:: team.size]:
        message = io.BytesIO()
        if batch := list(islice(loaded, PHOTOS_AT_ONCE)):
            np.save(message, encoder(batch)[0])
        for each in filter(None, team.exchange(message.getvalue())):
            yield np.load(io.BytesIO(each))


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
