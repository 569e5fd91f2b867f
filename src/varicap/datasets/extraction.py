"""Filling a feature store by encoding photos."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from varicap.core.errors import VaricapError, counted
from varicap.core.files import digest_of_file
from varicap.core.ownership import locked
from varicap.core.processes import ProcessGroup, join_group
from varicap.core.progress import progress, say
from varicap.core.threads import read_ahead
from varicap.datasets.encoders.encoder import EncodedPhoto, Encoder, EncoderSpec
from varicap.datasets.encoders.loading import load_encoder, pinned
from varicap.datasets.store import PROGRESS, FeatureStore, StoreWriter, as_rows
from varicap.photos.decoding import load_photo

PHOTOS_AT_ONCE = 16


def fill_store(
    path: Path, photos: Sequence[Path], spec: EncoderSpec, encoder: Encoder, group: ProcessGroup
) -> None:
    """Add a store to a finished dataset. Every process calls this."""
    with group.holding(locked(path)):
        if group.is_main:
            encode_photos(path, photos, spec, encoder, group)
            (path / PROGRESS).unlink()
        else:
            help_encode(photos, encoder, group)
        group.gather(None)


def fill_pending_store(
    path: Path,
    photos: Sequence[Path],
    digests: Sequence[str | None],
    spec: EncoderSpec,
    device: str,
) -> None:
    """Fill the store that `prepare` left for later, when the photos had these `digests`."""
    for photo, then, now in zip(photos, digests, read_ahead(digest_of_file, photos), strict=True):
        if now != then:
            raise VaricapError(
                f"{photo} has changed since its dataset was prepared. Run `varicap prepare "
                "--overwrite`."
            )
    spec = pinned(spec)
    fill_store(path, photos, spec, load_encoder(spec, device), join_group())


def encode_photos(
    path: Path, photos: Sequence[Path], spec: EncoderSpec, encoder: Encoder, group: ProcessGroup
) -> FeatureStore:
    """Encode `photos` into the store at `path`, continuing an interrupted run of the same job.

    Only the main process calls this. The others call `help_encode`.
    """
    interrupted = (path / PROGRESS).exists()
    with StoreWriter(path, spec, job_name(photos, spec)) as writer:
        if writer.images:
            say(f"Resuming: {writer.images:,} of {counted(len(photos), 'photo')} already encoded.")
        elif interrupted:
            say("The photos or the encoder changed since the interruption, so it starts again.")
        group.gather(writer.images)
        with progress("Encoding", len(photos), done=writer.images) as advance:
            for batch in _encoded_batches(photos[writer.images :], encoder, group):
                for rows, boxes, categories in batch:
                    place = f"The encoding of {photos[writer.images]}"
                    writer.append(as_rows(rows, place), boxes, categories)
                # Only between batches, so that a resumed run forms the same ones.
                writer.checkpoint_if_due()
                advance(len(batch))
        return writer.finish()


def help_encode(photos: Sequence[Path], encoder: Encoder, group: ProcessGroup) -> None:
    done = group.gather(0)[0]
    for _ in _encoded_batches(photos[done:], encoder, group):
        pass


def _encoded_batches(
    photos: Sequence[Path], encoder: Encoder, group: ProcessGroup
) -> Iterator[list[EncodedPhoto]]:
    """Every batch's photos in order. The processes encode one batch each in turn."""
    starts = range(0, len(photos), PHOTOS_AT_ONCE)
    own = [
        photo for start in group.share(starts) for photo in photos[start : start + PHOTOS_AT_ONCE]
    ]
    loaded = read_ahead(lambda photo: encoder.shrink(load_photo(photo)), own)
    for _ in starts[:: group.size]:
        batch = list(islice(loaded, PHOTOS_AT_ONCE))
        yield from filter(None, group.gather(encoder(batch) if batch else None))


def job_name(photos: Sequence[Path], spec: EncoderSpec) -> str:
    """A name that changes when the encoder, a photo or the photos' order does."""
    weights = sorted(Path(spec.name).glob("*")) if Path(spec.name).is_dir() else []
    digest = hashlib.sha256(json.dumps(spec.to_json()).encode())
    for path in (*weights, *photos):
        status = path.stat()
        digest.update(json.dumps([str(path), status.st_size, status.st_mtime_ns]).encode())
    return digest.hexdigest()
