"""Captioning photos, in the same way whichever model writes the captions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from PIL import Image

from varicap.data.photos import Photo, list_photos, load_photo
from varicap.decoding.decoder import Decoder
from varicap.errors import VaricapError, warn
from varicap.files import StrPath
from varicap.inference.caption_files import Destination, Origin, Sidecars, SingleFile
from varicap.inference.photo_fit import PhotoFit, Reweigh
from varicap.options import check
from varicap.progress import progress
from varicap.selection.output import CaptionResult
from varicap.selection.pool import Pool
from varicap.text.caption import Caption
from varicap.text.style import Style, respelled, styled
from varicap.text.tokenizer import tokenize

Key = Path | int  # a photo's path, or its place in the list
# A photo's captions, or the reason why it has none.
Outcomes = Generator[tuple[Key, list[Caption] | VaricapError], None, None]


@dataclass(frozen=True)
class Job:
    decoder: Decoder
    n: int
    seed: int
    prefix: str
    max_tokens: int | None


class LoadedModel(ABC):
    """A captioner, as `varicap.load` returns it. Several threads may use one at once."""

    _style: Style
    _tokenizer: str
    _fit: PhotoFit | None

    def caption(
        self,
        photos: Photo | Iterable[Photo],
        n: int | None = None,
        *,
        decoder: str = "select",
        style: Style | None = None,
        prefix: str | None = None,
        max_tokens: int | None = None,
        scores: bool = False,
        seed: int = 0,
        out: StrPath | None = None,
        sidecars: bool = False,
        overwrite: bool = False,
        **options: object,
    ) -> list[CaptionResult]:
        """`{"image": path, "captions": [...]}` for each photo, and each photo in a folder.

        A photo that can't be read gets a warning and no entry. If none can, that is an error.

        Args:
            photos: Paths, PIL images, arrays or binary files. One without a path is named by its
                place in the list, from "0".
            n: Captions per photo. By default 5, or 1 for greedy decoding.
            decoder: select, sample, greedy, beam or diverse-beam.
            style: "sentence" has a capital and a full stop, and is a pretrained model's default.
                "plain" is in lower case, without punctuation.
            prefix: The words that each caption starts with.
            max_tokens: The longest caption. Above 32, a pretrained model may write several
                sentences.
            scores: Add each caption's estimate under select, or else its log-probability.
            seed: The same seed gives a photo the same captions.
            out: A .json, .jsonl or .csv file to write. The same call continues an interrupted job.
            sidecars: Write a .txt beside each photo. An existing one is kept, and its lines are
                that photo's entry.
            overwrite: Replace `out`, or the .txt files.
            options: The decoder's, such as `diversity`.
        """
        seed = check("seed", seed, int, at_least=0)
        style = check("style", self._style if style is None else style, Style)
        prefix = " ".join((check("prefix", prefix, str | None) or "").split())
        max_tokens = check("max_tokens", max_tokens, int | None, at_least=2)
        if sidecars and (out is not None or scores):
            raise VaricapError(
                "--sidecars writes captions alone, so it takes no --out or --scores."
            )
        listed = list_photos(photos)
        paths = [key for key in listed if isinstance(key, Path)]
        if sidecars and len(paths) < len(listed):
            raise VaricapError("A .txt goes beside a photo's file, so sidecars needs paths.")
        if self._fit and decoder != "select":
            raise VaricapError("--image-text is for --decoder select. Leave out one of them.")
        chosen, n = self._decoder(decoder, options, n, prefix, max_tokens)

        kept = Destination()
        if sidecars or out is not None:
            name, step, model_options, digest = self._identity()
            settings = {
                "model": [name, step, model_options],
                decoder: asdict(chosen),
                **{"n": n, "seed": seed, "style": style, "prefix": prefix},
                **{"max_tokens": max_tokens, "scores": scores},
                **({"image_text": self._fit.signature} if self._fit else {}),
            }
            origin = Origin(settings, name, digest)
            if out is None:
                kept = Sidecars(paths, origin, overwrite=overwrite)
            else:
                kept = SingleFile(Path(out), paths, origin, overwrite=overwrite)

        def result(key: Key, captions: list[Caption]) -> CaptionResult:
            texts = [styled(each, style, self._tokenizer) for each in captions]
            if prefix and style == "sentence":
                texts = [respelled(text, prefix) for text in texts]
            entry = CaptionResult(image=str(key), captions=texts)
            if scores:
                entry["scores"] = [
                    (each.log_probability if each.estimate is None else each.estimate) or 0.0
                    for each in captions
                ]
            return entry

        with kept:
            return self._run(listed, Job(chosen, n, seed, prefix, max_tokens), kept, result)

    def _run(
        self,
        listed: Mapping[Key, Photo],
        job: Job,
        kept: Destination,
        result: Callable[[Key, list[Caption]], CaptionResult],
    ) -> list[CaptionResult]:
        done: dict[Key, CaptionResult] = dict(kept.done.items())
        waiting = {key: photo for key, photo in listed.items() if key not in done}
        with (
            progress("Captioning", len(listed), done=len(done)) as advance,
            closing(self._outcomes(waiting, job)) as outcomes,
        ):
            for key, outcome in outcomes if waiting else ():
                if not isinstance(outcome, VaricapError):
                    done[key] = result(key, outcome)
                    if isinstance(key, Path):  # a place in a list may hold another photo next time
                        kept.add(key, done[key])
                elif len(listed) == 1:
                    raise outcome
                else:
                    warn(f"{outcome} It is skipped.")
                advance()
        results = [done[key] for key in listed if key in done]
        if listed and not results:
            raise VaricapError(f"None of the {len(listed)} photos could be read and captioned.")
        kept.finish(results)
        return results

    def _reweighing(self, photo: Image.Image) -> Reweigh:
        return self._fit.of(photo) if self._fit else lambda pool: pool

    @abstractmethod
    def _decoder(
        self,
        name: str,
        options: Mapping[str, object],
        n: int | None,
        prefix: str,
        max_tokens: int | None,
    ) -> tuple[Decoder, int]:
        """The decoder with all its settings, and the number of captions."""

    @abstractmethod
    def _identity(self) -> tuple[str, int, dict[str, object], str]:
        """The model's name, step and options, and a digest that changes when the model does."""

    @abstractmethod
    def _outcomes(self, photos: Mapping[Key, Photo], job: Job) -> Outcomes:
        """In any order."""

    @abstractmethod
    def _pool(self, photo: Image.Image, job: Job) -> Pool:
        """What `select` would choose the photo's captions from."""


@dataclass(frozen=True)
class Drawn:
    """A photo's pool, from which sets can be chosen again and again without the model."""

    pool: Pool
    style: Style
    tokenizer: str

    @classmethod
    def by(cls, model: LoadedModel, photo: Image.Image) -> Self:
        decoder, n = model._decoder("select", {}, None, "", None)
        pool = model._reweighing(photo)(model._pool(photo, Job(decoder, n, 0, "", None)))
        return cls(pool, model._style, model._tokenizer)

    def choose(
        self, n: int, diversity: float, kept: Sequence[str] = (), refused: Sequence[str] = ()
    ) -> list[str]:
        """What fills a set of `n` beside the `kept` captions."""
        fixed, banned = (
            [Caption(t, tokenize(t, self.tokenizer)) for t in each] for each in (kept, refused)
        )
        return self._texts(self.pool.around(fixed, banned, n, diversity))

    def every_caption(self) -> list[str]:
        """The best first."""
        order = self.pool.choose(len(self.pool.candidates), 0)
        return self._texts(self.pool.candidates[each] for each in order)

    @property
    def agreement(self) -> float:
        """How well the model agrees with itself on this photo, on CIDEr's scale."""
        return 100 * float(self.pool.estimates.mean())

    def _texts(self, captions: Iterable[Caption]) -> list[str]:
        return [styled(each, self.style, self.tokenizer) for each in captions]


def read_photo(key: Key, photo: Photo) -> Image.Image:
    return load_photo(photo, key if isinstance(key, Path) else f"at place {key}")
