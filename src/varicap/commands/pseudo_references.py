"""Writing and checking captions for a dataset's photos that have none. They are kept in it."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock
from typing_extensions import TypedDict

from varicap.commands.caption import work_of
from varicap.core.errors import counted, list_ids, warn
from varicap.core.files import as_stored, read_manifest, slug, write_json, writing_to
from varicap.core.options import Options
from varicap.core.progress import progress, say
from varicap.datasets.dataset import PSEUDO_REFERENCES, Dataset
from varicap.jobs.job import Record, Work, run
from varicap.jobs.options import JobOptions
from varicap.jobs.sinks import Journal
from varicap.models.table import PRETRAINED_OPTIONS, untuned_blueprint
from varicap.photos.shard import Sample
from varicap.pipeline import presets
from varicap.writers.loaded import Models
from varicap.writers.options import LoadOptions

FORMAT_VERSION = 1


class _Checked(TypedDict):
    captions: list[str]  # one set after another
    truth: list[float]


class _Stored(TypedDict):
    format_version: int
    recipes: list[dict[str, Any]]
    photos: dict[str, _Checked]  # by their digests, so that they outlast `prepare --overwrite`


_NOTHING = _Checked(captions=[], truth=[])


class PoolWriter(NamedTuple):
    """Who writes the pools. None is the default of `caption`."""

    model: str | None = None
    prompt: str | None = None
    max_tokens: int | None = None

    @classmethod
    def teaching(cls, model: str, options: Options) -> Self:
        """Return the default writers, or a pretrained model itself, which may be better."""
        if not isinstance(options, PRETRAINED_OPTIONS):
            return cls()
        usual = untuned_blueprint(model, None, "none").options
        assert isinstance(usual, PRETRAINED_OPTIONS)
        prompt = None if options.prompt == usual.prompt else options.prompt
        longest = None if options.max_tokens in (0, usual.max_tokens) else options.max_tokens
        is_default = model in (presets.DEFAULT_MODEL, presets.PROMPTED_MODEL)
        return cls() if is_default and not (prompt or longest) else cls(model, prompt, longest)

    @property
    def name(self) -> str:
        """The name of its file, which changes when a release would write other captions."""
        digest = hashlib.sha256(json.dumps([self, presets.PSEUDO_REFERENCES_RECIPE]).encode())
        return f"{slug(Path(self.model or 'default').name)}-{digest.hexdigest()[:8]}"


def pseudo_references(
    data: Dataset, images: Sequence[int], writer: PoolWriter, name: str, device: str
) -> dict[str, list[str]]:
    """Return the pseudo-references of these images by their ids, after writing any that are due."""
    path = data.path / PSEUDO_REFERENCES / f"{name}.json"
    if _missing(data, images, path):
        with writing_to(path):
            path.parent.mkdir(exist_ok=True)
        with FileLock(path.with_name(".lock")):  # the other runs of a study wait
            if missing := _missing(data, images, path):
                _write(missing, _work(writer, device), path)
    photos = _read(path)["photos"]
    found = {data.ids[i]: photos.get(str(data.digests[i]), _NOTHING)["captions"] for i in images}
    if idle := [image for image, captions in found.items() if not captions]:
        say(f"Nothing true was found to say of {counted(len(idle), 'photo')}: {list_ids(idle)}.")
    return found


def _read(path: Path) -> _Stored:
    if not path.exists():
        return _Stored(format_version=FORMAT_VERSION, recipes=[], photos={})
    stored = read_manifest(path, "folder of pseudo-references", FORMAT_VERSION)
    return as_stored(stored, _Stored, path, "Delete it to have it written again.")


def _missing(data: Dataset, images: Sequence[int], path: Path) -> list[Sample]:
    done = _read(path)["photos"]
    due = {str(data.digests[i]): i for i in images if data.digests[i] not in done}
    return list(map(Sample, due, data.photos_of([*due.values()], "The writer of captions")))


def _work(writer: PoolWriter, device: str) -> Work:
    loading = LoadOptions(writer.model, prompt=writer.prompt, device=device)
    options = {"diversity": presets.PSEUDO_REFERENCES_RECIPE["diversity"]}
    # Under a prompt it would write at length, and the model that learns writes one sentence.
    longest = writer.max_tokens or (presets.ONE_SENTENCE if writer.prompt else None)
    recipe = Models(loading).recipe(max_tokens=longest, options=options)
    recipe = replace(recipe, sets=presets.PSEUDO_REFERENCES_RECIPE["sets"])
    return work_of(recipe, {"sets": recipe.sets, "precision": loading.precision}, scores=True)


def _write(photos: Sequence[Sample], work: Work, path: Path) -> None:
    say(f"Writing and checking captions for {counted(len(photos), 'photo')}. This is done once.")
    with progress("Pseudo-references", len(photos)) as advance:
        sink = _Store(path, work)

        def watch(record: Record, position: float, is_new: bool) -> None:
            if record.error:
                warn(f"{record.error} It is skipped.")
            else:
                sink.stored["photos"][str(record.key)] = _Checked(
                    captions=[*record.captions], truth=[each or 0.0 for each in record.truth or ()]
                )
            advance()

        run(photos, work, sink, watch)


class _Store(Journal):
    """A journal that ends by adding its photos to those that are stored."""

    def __init__(self, path: Path, work: Work) -> None:
        self._file, self.stored = path, _read(path)
        job = work.fingerprint()
        recipe = json.loads(json.dumps({"writer": Path(job.model).name, **job.settings}))
        self.stored["recipes"] += [recipe] * (recipe not in self.stored["recipes"])
        super().__init__(path.with_suffix(".unfinished"), path, work, JobOptions(overwrite=True))

    def close(self, *, whole: bool = True) -> None:
        if whole:
            write_json(self._file, self.stored, indent=None)
        super().close(whole=whole)
