"""`varicap demo`."""

from typing import Any

from varicap.cli.flags import Json, flags, given
from varicap.cli.output import print_captions, print_json, print_table, print_text
from varicap.studies import demo as workflow

_COLUMNS = {"cider": "CIDEr", "self_cider": "self-CIDEr", "mbleu_4": "mBLEU-4", "unique": "Unique"}
_NEXT_STEPS = """
These scenes and their captions are generated. For real photos:
  varicap prepare captions.json --images photos --out dataset
  varicap train dataset --out runs/xe
  varicap train dataset --init runs/xe --out runs/tuned
  varicap evaluate runs/tuned
  varicap caption --model runs/xe photo.jpg"""


DemoFlags: Any = flags(workflow.DemoOptions)


def demo(*, options: DemoFlags = None, json: Json = False) -> None:
    """Train, fine-tune and compare captioners on generated scenes, with no download."""
    result = workflow.demo(**given(options))
    if json:
        print_json(result)
        return
    print_text("", f"Captions of {result['image']}", "")
    for system, captions in result["captions"].items():
        print_captions(system, captions)
    print_text()
    rows = [
        [system, *(f"{scores[key]:.1f}" for key in _COLUMNS)]
        for system, scores in result["scores"].items()
    ]
    print_table(["Five captions per scene", *_COLUMNS.values()], rows)
    print_text("", "CIDEr is accuracy and self-CIDEr is diversity.")
    print_text(*_NEXT_STEPS.splitlines())
    print_text("", f"Open the report in a browser: {result['report']}")
