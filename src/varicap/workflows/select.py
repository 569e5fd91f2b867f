"""`varicap select`."""

from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal

from varicap.errors import VaricapError, counted, list_ids
from varicap.files import StrPath
from varicap.options import Options, argument, option, required, takes
from varicap.ownership import reserved
from varicap.progress import progress, say
from varicap.scoring import inputs
from varicap.scoring.options import CaptionSource
from varicap.scoring.sides import read_sides
from varicap.selection.defaults import COVERAGE, COVERAGE_HELP, DIVERSITY, DIVERSITY_HELP
from varicap.selection.output import CaptionResult, check_captions_file, write_captions
from varicap.text.readers.columns import ColumnNames
from varicap.text.tokenizer import find_tokenizer
from varicap.workflows.photos import IMAGE_TEXT_HELP, photos_in


@dataclass(frozen=True)
class SelectOptions(Options):
    candidates: CaptionSource = required("Each image's captions, in any form that `score` takes.")
    n: int = option(5, "Captions per image.", at_least=1)
    _: KW_ONLY
    diversity: float | Literal["human"] = option(DIVERSITY, DIVERSITY_HELP, at_least=0, at_most=1)
    coverage: float = option(COVERAGE, COVERAGE_HELP, at_least=0)
    images: StrPath | None = argument(None, "The photos' folder, to count the image-text score.")
    image_text_model: StrPath | None = argument(None, IMAGE_TEXT_HELP)
    device: str = argument("auto", "Where that model runs: auto, cpu, cuda and so on.")
    tokenizer: str = argument("ptb", "ptb, characters for scripts without spaces, or none.")
    image_column: str | None = argument(None, "The column of images, in the files that have it.")
    caption_column: str | None = argument(None, "The column of captions, likewise.")
    scores: bool = argument(False, "Add each caption's estimate, on CIDEr's scale.")
    out: StrPath | None = argument(None, "Write this .json, .jsonl or .csv file.")
    overwrite: bool = argument(False, "Replace that file.")


@takes(SelectOptions)
def select(options: SelectOptions) -> list[CaptionResult]:
    """Choose `n` captions for each image from those given, as they were written and best first.

    It needs no model and no references.
    """
    find_tokenizer(options.tokenizer)
    out = None if options.out is None else Path(options.out)
    if out:
        check_captions_file(out, overwrite=options.overwrite)
    with reserved(out, overwrite=options.overwrite) if out else nullcontext():
        results = _choose(options)
        if out:
            write_captions(out, results)
    if short := [each["image"] for each in results if len(each["captions"]) < options.n]:
        some = counted(len(short), "image", "has", "have")
        say(f"{some} fewer than {options.n} distinct captions to give: {list_ids(short)}.")
    return results


def _choose(options: SelectOptions) -> list[CaptionResult]:
    from varicap.selection.given import GivenPools  # `--help` needn't wait for Numba

    columns = ColumnNames(image=options.image_column, caption=options.caption_column)
    candidates, _, _ = read_sides(options.candidates, None, None, columns, ColumnNames())
    if candidates is None:
        raise VaricapError("Name the captions to choose from.")
    table = inputs.load_candidates(candidates, None)
    photos = photos_in(options.images, options.image_text_model, options.device)
    pools = GivenPools(table, options.tokenizer, options.coverage, photos)
    sets, results = pools.choose(options.n, options.diversity), []
    with progress("Selecting", len(table.captions)) as advance:
        for image, captions in zip(table.captions, sets, strict=True):
            results.append(CaptionResult(image=image, captions=[each.text for each in captions]))
            if options.scores:
                results[-1]["scores"] = [each.estimate or 0.0 for each in captions]
            advance()
    if photos:
        photos.report_cuts()
    return results
