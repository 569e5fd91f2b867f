"""`varicap caption`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from varicap.cli.flags import with_flags
from varicap.cli.output import print_json, print_text
from varicap.data.photos import find_photos
from varicap.decoding.table import DECODERS
from varicap.models.pretrained import DEFAULT_MODEL
from varicap.training.run import Checkpoint
from varicap.workflows.caption import load

Count = Annotated[
    int | None, Parameter(name="-n", help="Captions per image. [default: 5, or 1 for greedy]")
]
DecoderName = Annotated[str, Parameter(help=f"{', '.join(DECODERS)}.")]


@with_flags("Decoder", DECODERS)
def caption(
    photos: list[Path],
    /,
    *,
    model: str = DEFAULT_MODEL,
    prompt: str | None = None,
    n: Count = None,
    decoder: DecoderName = "select",
    out: Path | None = None,
    sidecars: bool = False,
    overwrite: bool = False,
    checkpoint: Checkpoint = "best",
    seed: int = 0,
    device: str = "auto",
    json: bool = False,
    **options: Any,
) -> int:
    """Give photos several captions each.

    Args:
        photos: Photos, and folders of photos.
        model: A run folder, or a pretrained model's hub id or folder.
        prompt: Another instruction for a pretrained model.
        out: Write this .json or .csv file. The same command continues an interrupted job.
        sidecars: Write a .txt beside each photo that has none.
        overwrite: Replace --out, or the .txt files.
        checkpoint: Which of the run's checkpoints to use.
        seed: The same seed gives a photo the same captions.
        device: auto, cpu, cuda or another of PyTorch's devices.
        json: Print one JSON document, which `varicap score` reads.
    """
    paths = find_photos(photos)
    loaded = load(model, prompt=prompt, checkpoint=checkpoint, device=device)
    results = loaded.caption(
        paths,
        n,
        decoder=decoder,
        seed=seed,
        out=out,
        sidecars=sidecars,
        overwrite=overwrite,
        **options,
    )
    if json:
        print_json(results)
    elif out or sidecars:
        print_text(f"The captions of {len(results):,} photos are in {out or 'their .txt files'}.")
    else:
        for result in results:
            print_captions(result["image"], result["captions"])
    return int(len(results) < len(paths))


def print_captions(title: str, captions: list[str]) -> None:
    print_text(title)
    for each in captions:
        print_text(f"  {each}")
