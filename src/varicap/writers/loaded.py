"""The models that `varicap.load` opens, and the recipe that a call's options make of them."""

import math
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice

from varicap.core.errors import VaricapError
from varicap.core.options import lookup, refuse_unused
from varicap.judges.image_text import ImageTextJudge
from varicap.judges.table import load_judge
from varicap.models.decoding.openings import Openings
from varicap.models.decoding.sampling import Greedy, Sample
from varicap.models.decoding.table import Decoding, make_decoding
from varicap.pipeline import presets
from varicap.pipeline.comparison import by_meaning
from varicap.pipeline.lengths import ASPECTS, DESCRIPTION_PROMPT, LONG, SHORT, Length
from varicap.pipeline.models import Drawing, Judge, Writer
from varicap.pipeline.openings import OPENINGS
from varicap.pipeline.recipe import Describing, Recipe
from varicap.text.style import Style, Wording, opening_in
from varicap.writers.calibration import with_calibration
from varicap.writers.local import LocalWriter
from varicap.writers.options import LoadOptions
from varicap.writers.server import ServerWriter

_FEWEST_TOKENS_FOR_PARTS = 16  # since an opening takes up to six
_SPARE_DESCRIPTIONS, _DESCRIPTION_TEMPERATURE = 2, 0.6
_SERVER_DECODERS = {
    "select": ("diversity", "pool", "pool_temperature", "coverage", "fluency"),
    "sample": ("temperature", "top_p"),
    "greedy": (),
}


def load_writer(options: LoadOptions) -> Writer:
    return ServerWriter(options) if options.writes_on_a_server else LocalWriter(options)


def _second_writer(options: LoadOptions) -> Writer:
    try:
        return LocalWriter(replace(options, model=presets.PROMPTED_MODEL))
    except VaricapError as error:
        alone = f"to do without a second writer, name {presets.DEFAULT_MODEL} with {{model}}"
        raise VaricapError(error.cause, *error.remedies, alone) from error


class Models:
    def __init__(self, options: LoadOptions) -> None:
        if options.image_text_model is not None and not options.image_text:
            cause = "The image-text model would not be used."
            raise VaricapError(cause, "pass {image_text:True} too")
        self.options, self.writer = options, load_writer(options)
        model, device = options.image_text_model, options.device
        self._image_text = ImageTextJudge(model, device) if options.image_text else None
        how = options.server, options.concurrency, options.precision
        self._judge = cache(partial(load_judge, options.judge, device, *how))
        self._loading = threading.Lock()
        self._second_writer = cache(partial(_second_writer, options))
        self._context_checker = cache(partial(ImageTextJudge, None, device))
        self._meaning = by_meaning(options.compare, device)
        # The default judge waits until `select` needs it, since the other decoders don't.
        self._needs_select = bool(self._image_text or (options.judge is not None and self.judge))

    @property
    def judge(self) -> Judge | None:
        with self._loading:
            return self._judge()

    def usual_decoder(self, n: int | None, options: Mapping[str, object]) -> str:
        """Return greedy for a set writer, unless the call asks for what only select can give."""
        given = {name for name, value in options.items() if value is not None}
        asks_for_more = self._needs_select or self._meaning or given - {*Greedy.names()}
        return "greedy" if (n or 1) <= self.writer.set_size and not asks_for_more else "select"

    def recipe(
        self,
        decoder: str = "select",
        n: int | None = None,
        *,
        style: Style | None = None,
        prefix: str | None = None,
        max_tokens: int | None = None,
        seed: int = 0,
        options: Mapping[str, object] = {},
        has_context: bool = False,
        lengths: Sequence[Length] = (),
    ) -> Recipe:
        """Settle all that a call leaves open, before its job. `options` are the decoder's."""
        longest = None if {*lengths} - {SHORT} else max_tokens  # which then limits descriptions
        settle = partial(self._recipe, decoder, n, style, prefix, longest, seed, options)
        recipe = settle(self.writer)
        if has_context and not (recipe.parts or self.writer.follows_prompts):
            recipe = settle(self._prompted_writer("read a context", "context"))
        if has_context and str(self.options.judge) != presets.NO_JUDGE:
            with self._loading:
                recipe = replace(recipe, context_checker=self._context_checker())
        recipe = replace(recipe, has_context=has_context)
        return self._with_lengths(recipe, lengths, max_tokens) if lengths else recipe

    def _prompted_writer(self, task: str, option: str) -> Writer:
        if self.writer.follows_prompts:
            return self.writer
        if self.options.model is not None:
            cause = f"{self.writer.name} follows no prompt, and so can't {task}."
            raise VaricapError(cause, "leave out {model}", f"leave out {{{option}}}")
        with self._loading:
            return self._second_writer()

    def _with_lengths(
        self, recipe: Recipe, lengths: Sequence[Length], max_tokens: int | None
    ) -> Recipe:
        if not (recipe.selection and recipe.drawing) or recipe.drawing.verbatim:
            cause = "Lengths are those of sentences that select puts together."
            raise VaricapError(cause, "leave out {decoder} and {style}", "leave out {length}")
        in_turn = list(islice(cycle(lengths), recipe.n))
        if not (longer := [each for each in in_turn if each != SHORT]):
            return replace(recipe, lengths=in_turn)
        writer = self._prompted_writer("write longer captions", "length")
        usual = presets.SERVER_DESCRIPTION_TOKENS if writer.server else max(longer).tokens
        count = len(longer) + _SPARE_DESCRIPTIONS
        sampler = Sample(temperature=_DESCRIPTION_TEMPERATURE)
        drawing = Drawing(sampler, count, recipe.drawing.seed, max_tokens=max_tokens or usual)
        writer.check(drawing)
        prompt = DESCRIPTION_PROMPT if self.options.prompt is None else None
        aspects = Drawing(Openings(openings=tuple(ASPECTS)), len(ASPECTS), drawing.seed)
        has_aspects = prompt and LONG in longer
        describing = Describing(writer, drawing, prompt, aspects if has_aspects else None)
        return replace(recipe, lengths=in_turn, describing=describing)

    def _recipe(
        self,
        decoder: str,
        n: int | None,
        style: Style | None,
        prefix: str | None,
        max_tokens: int | None,
        seed: int,
        options: Mapping[str, object],
        writer: Writer,
    ) -> Recipe:
        prefix = " ".join((prefix or "").split())
        wording = Wording(style or writer.style, writer.tokenizer, prefix)
        is_set = decoder == "greedy" and writer.set_size > 0
        n = writer.set_size if is_set and n is None else n
        decoding = self._decoding(writer, decoder, n, options, max_tokens)
        n, selection, verbatim = decoding.n, decoding.selection, wording.style == "verbatim"
        drawing = Drawing(decoding.decoder, n, seed, opening_in(prefix), max_tokens, verbatim)
        writer.check(drawing)
        recipe = Recipe(writer=writer, drawing=drawing, n=n, wording=wording)
        if not selection:
            if self._needs_select:
                raise VaricapError("Only select chooses by the photo.", "leave out {decoder}")
            return replace(recipe, tidies=is_set)
        judge, meaning = self.judge, self._meaning
        if judge:
            decoding = self._decoding(writer, decoder, n, options, max_tokens, judged=True)
            drawing = drawing._replace(decoder=decoding.decoder)
        helpers = {"judge": judge.signature} if judge else {}
        if encoder := meaning and meaning.encoder(english=True):  # before any reply is paid for
            helpers["meaning"] = encoder.signature
        # A calibration holds only for the model as it was trained, and counts no image-text score.
        if isinstance(writer, LocalWriter) and not (
            drawing.opening or max_tokens or self._image_text
        ):
            decoding = with_calibration(
                decoding, writer.source, writer.model, writer.step, helpers=helpers
            )
        return replace(
            recipe,
            drawing=drawing,
            parts=self._parts(drawing) if judge else None,
            judge=judge,
            image_text=self._image_text,
            meaning=meaning,
            frequencies=writer.frequencies,
            selection=decoding.selection,
            people_self_cider=writer.people_self_cider(n),
        )

    def _parts(self, drawing: Drawing) -> tuple[Writer, Drawing] | None:
        """Return who is asked about a photo's parts, unless the user has said what to write."""
        writer, options, longest = self.writer, self.options, drawing.max_tokens
        fewest, most = _FEWEST_TOKENS_FOR_PARTS, math.inf if writer.server else presets.ONE_SENTENCE
        is_told = options.prompt is not None or drawing.opening or drawing.verbatim
        if is_told or (longest and not fewest <= longest <= most):
            return None
        if options.model is None:
            with self._loading:
                writer = self._second_writer()
        if not writer.follows_prompts:
            return None
        drawing = drawing._replace(decoder=Openings(openings=OPENINGS), n=len(OPENINGS))
        writer.check(drawing)
        return writer, drawing

    def _decoding(
        self,
        writer: Writer,
        name: str,
        n: int | None,
        options: Mapping[str, object],
        max_tokens: int | None,
        *,
        judged: bool = False,
    ) -> Decoding:
        preset = writer.preset
        if writer.server:
            given = (key for key, value in options.items() if value is not None)
            refuse_unused(given, lookup("decoder for a server", name, _SERVER_DECODERS), {})
        if (
            preset == "pretrained"
            and (max_tokens or writer.max_tokens or 0) > presets.DESCRIPTION_TOKENS
        ):
            preset = "description"
        return make_decoding(name, n, options, preset, writer.temperature, judged=judged)
