"""All that decides a job's captions, and the list of stages that follows from it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from varicap.pipeline.comparison import ByMeaning
from varicap.pipeline.lengths import SHORT, Length
from varicap.pipeline.models import Drawing, ImageTextModel, Judge, PhotoModel, Writer
from varicap.pipeline.presets import (
    CHOOSING_VERSION,
    DEFAULT_COUNT,
    IMAGE_TEXT_WEIGHT,
    SHORTLIST,
    Selection,
)
from varicap.pipeline.runner import Pipeline
from varicap.pipeline.selection.function_words import function_word_frequencies
from varicap.pipeline.selection.similarity import WordSimilarity
from varicap.pipeline.stages.choosing import Choose, DropFlawed, TidySet, Weigh
from varicap.pipeline.stages.context import AddTitle, DropOthersContext, take_context
from varicap.pipeline.stages.describing import (
    ChooseLengths,
    JudgeSentences,
    KeepShort,
    WriteDescriptions,
)
from varicap.pipeline.stages.judging import (
    CutDoubts,
    DropFalseSentences,
    DropUnlikely,
    JudgePool,
    ScoreImageText,
    Shortlist,
    checking,
)
from varicap.pipeline.stages.stage import Stage
from varicap.pipeline.stages.writing import AskAboutParts, TakeGiven, Write
from varicap.scoring.metrics.frequencies import DocumentFrequencies
from varicap.text.style import Wording
from varicap.text.tokenizer import AUTO

_IMAGES_WITHOUT_PHOTOS = 64  # in a batch, whose captions are embedded together


class Describing(NamedTuple):
    """Who writes the descriptions that longer captions are made from, and how."""

    writer: Writer
    drawing: Drawing
    prompt: str | None  # None for the writer's own
    aspects: Drawing | None


@dataclass(frozen=True, kw_only=True)
class Recipe:
    writer: Writer | None = None  # None where the drafts come with their captions
    drawing: Drawing | None = None
    parts: tuple[Writer, Drawing] | None = None  # who is asked about the photo's parts, and how
    has_context: bool = False  # whether what the drafts come with is their photos' own text
    context_checker: ImageTextModel | None = None
    lengths: Sequence[Length] = ()  # of each caption, if they were asked for
    describing: Describing | None = None
    judge: Judge | None = None
    shortlist: int | None = SHORTLIST  # None to judge the whole pool
    image_text: ImageTextModel | None = None
    meaning: ByMeaning | None = None  # None to compare words alone
    frequencies: DocumentFrequencies | None = None  # None for the built-in ones
    selection: Selection | None = None  # None to keep the captions as they were written or given
    keeps_flawed: bool = False  # to measure a model alone
    tidies: bool = False  # a set that its writer has chosen itself
    n: int = DEFAULT_COUNT
    sets: int = 1  # of `n` captions. A later one is the best of what is left
    people_self_cider: float = 0.0  # what each set aims at where "human" has no calibration
    wording: Wording = Wording("verbatim", AUTO)  # noqa: RUF009 (it is immutable)

    def settings(self) -> dict[str, object]:
        """Return what tells this recipe from another of the same writer, or else the same judge."""
        judge, drawing = self.judge, self.drawing
        code = {"judge_code": judge.code} if judge and judge.code else {}
        if not (options := self.selection or (drawing and drawing.decoder)):
            return {**code}
        encoder = self.meaning and self.meaning.encoder(english=True)
        choosing = {"choosing": CHOOSING_VERSION} if self.selection and (judge or encoder) else {}
        parts = {"parts_writer": self.parts[0].digest} if self.parts else {}
        checker = self.context_checker.signature if self.context_checker else "unchecked"
        asked: dict[str, object] = {"context": checker} if self.has_context else {}
        asked |= {"length": [each.name for each in self.lengths]} if self.lengths else {}
        if describing := self.describing:
            asked["describer"], drawing = describing.writer.digest, describing.drawing
        return {
            **asdict(options),
            "n": self.n,
            "seed": drawing and drawing.seed,
            "max_tokens": drawing and drawing.max_tokens,
            **self.wording._asdict(),
            "prompt": self.writer and self.writer.prompt,
            "judge": judge and judge.signature,
            **code,
            **choosing,
            **parts,
            **asked,
            "compare": encoder.signature if encoder else "words",
            "image_text": self.image_text and self.image_text.signature,
        }


def build_pipeline(recipe: Recipe) -> Pipeline:
    """Return the pipeline of `caption`, `select`, `check`, `evaluate`, the page or the API."""
    writer, drawing, judge = recipe.writer, recipe.drawing, recipe.judge
    if judge and not (writer or recipe.selection):
        return Pipeline([checking(judge)], judge.photos_at_once, _batches_at_once(judge))

    if isinstance(judge, ImageTextModel):  # whose chances are all too small to choose by
        recipe = replace(recipe, judge=None, parts=None, image_text=recipe.image_text or judge)

    stages: list[Stage] = []
    if recipe.has_context:
        stages.append(take_context)
    if recipe.context_checker:
        stages.append(DropOthersContext(recipe.context_checker))
    if n := recipe.lengths.count(SHORT) if recipe.lengths else recipe.n:
        stages += _captioning(replace(recipe, n=n))
    if recipe.describing:
        stages += _describing(recipe, recipe.describing)
    if recipe.context_checker and recipe.selection and recipe.wording.style == "sentence":
        stages.append(AddTitle(recipe.lengths))
    if writer and drawing:
        return Pipeline(stages, writer.batch_size(drawing), _batches_at_once(writer))
    if recipe.judge:
        return Pipeline(stages, recipe.judge.photos_at_once, _batches_at_once(recipe.judge))
    return Pipeline(stages, 1 if recipe.image_text else _IMAGES_WITHOUT_PHOTOS)


def _batches_at_once(model: PhotoModel) -> int:
    """With two, the host chooses the sets of one while the GPU works on the other."""
    return 2 if model.photos_at_once > 1 else 1


def _captioning(recipe: Recipe) -> Iterator[Stage]:
    writer, drawing, n = recipe.writer, recipe.drawing, recipe.n
    selection, wording = recipe.selection, recipe.wording
    yield Write(writer, drawing) if writer and drawing else TakeGiven(wording.tokenizer, n)
    if selection:
        yield from _narrowing(recipe, selection)
    if recipe.tidies and writer:
        yield TidySet(writer, wording)
    diversity = selection.diversity if selection else 0.0
    yield Choose(wording, n, diversity, recipe.people_self_cider, recipe.sets)


def _describing(recipe: Recipe, describing: Describing) -> Iterator[Stage]:
    yield WriteDescriptions(*describing, recipe.wording)
    if recipe.judge:
        yield JudgeSentences(recipe.judge)
    given = recipe.selection and recipe.selection.diversity
    diversity = given if isinstance(given, float | int) else 1.0
    similarity = WordSimilarity(function_word_frequencies())
    yield ChooseLengths(recipe.lengths, recipe.judge, similarity, diversity, recipe.wording)


def _narrowing(recipe: Recipe, selection: Selection) -> Iterator[Stage]:
    """Yield the stages from the samples to the pool that a set is chosen from."""
    judge, n, wording = recipe.judge, recipe.n, recipe.wording
    may_cut = wording.style != "verbatim"
    if judge and may_cut:
        yield DropFalseSentences(judge, wording, n)
    similarity = WordSimilarity(recipe.frequencies or function_word_frequencies())
    yield Weigh(similarity, recipe.meaning, selection.coverage, selection.fluency)
    if judge and recipe.shortlist:
        widest = 1.0 if selection.diversity == "human" else selection.diversity
        yield Shortlist(judge, max(recipe.shortlist, 2 * n), n, widest)
    if recipe.parts:
        yield AskAboutParts(*recipe.parts, wording)
    if not recipe.keeps_flawed:
        yield DropFlawed(wording, wants_sentences=bool(recipe.parts))
    if recipe.lengths:
        yield KeepShort(wording)
    if judge:
        yield JudgePool(judge, wording)
        if may_cut:
            yield from (CutDoubts(wording), JudgePool(judge, wording))
        yield DropUnlikely(judge)
    if recipe.image_text:
        yield ScoreImageText(recipe.image_text, IMAGE_TEXT_WEIGHT)
