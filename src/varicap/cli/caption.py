"""`varicap caption`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_sets
from varicap.data.photos import find_photos
from varicap.decoding.table import COUNT_HELP, DECODER_HELP, DECODERS
from varicap.inference.options import LoadOptions
from varicap.selection.output import check_captions_file
from varicap.text.style import Style
from varicap.workflows.caption import load

LoadFlags: Any = flags(LoadOptions)
DecoderFlags: Any = flags(DECODERS, title="Decoder")


def caption(
    photos: list[Path],
    /,
    *,
    loading: LoadFlags = None,
    n: Annotated[int | None, Parameter(name="-n", help=COUNT_HELP)] = None,
    decoder: Annotated[str, Parameter(help=DECODER_HELP)] = "select",
    style: Style | None = None,
    prefix: str | None = None,
    max_tokens: int | None = None,
    scores: bool = False,
    out: Path | None = None,
    sidecars: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    json: Json = False,
    decoding: DecoderFlags = None,
) -> int:
    """Give photos several captions each.

    Args:
        photos: Photos, and folders of photos.
        style: sentence has a capital and a full stop, and is a pretrained model's default. plain
            is in lower case, without punctuation.
        prefix: The words that each caption starts with.
        max_tokens: The longest caption. Above 32, a pretrained model may write several sentences.
        scores: Add each caption's estimate under select, or else its log-probability.
        out: Write this .json, .jsonl or .csv file. The same command continues an
            interrupted job.
        sidecars: Write a .txt beside each photo that has none.
        overwrite: Replace --out, or the .txt files.
        seed: The same seed gives a photo the same captions.
    """
    paths = find_photos(photos)
    if out:  # before the model takes its time to load
        check_captions_file(out, overwrite=overwrite)
    results = load(**given(loading)).caption(
        paths,
        n,
        decoder=decoder,
        style=style,
        prefix=prefix,
        max_tokens=max_tokens,
        scores=scores,
        seed=seed,
        out=out,
        sidecars=sidecars,
        overwrite=overwrite,
        **given(decoding),
    )
    print_sets(results, out or ("their .txt files" if sidecars else None), as_json=json)
    return int(len(results) < len(paths))
