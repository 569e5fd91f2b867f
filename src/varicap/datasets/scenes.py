"""Drawn scenes of two shapes, each with five differently worded captions."""

import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from varicap.core.files import write_json

GRID = 3
_CELL = 32

_COLOURS = {
    (220, 40, 40): ("red", "crimson"),
    (40, 170, 60): ("green", "emerald"),
    (50, 90, 230): ("blue", "azure"),
    (240, 210, 40): ("yellow", "golden"),
    (160, 60, 200): ("purple", "violet"),
}
_BACKGROUNDS = {(250, 250, 250): ("white", "pale"), (20, 20, 20): ("black", "dark")}
_SHAPES = (("circle", "disc"), ("square", "box"), ("triangle", "wedge"), ("cross", "plus"))
_SIZES = {15: ("large", "big"), 9: ("small", "little")}  # by radius
_PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)
_SENTENCES = (
    "{first} and {second}",
    "{first} {relation} {second}",
    "{first} sits {relation} {second}",
    "there is {first} {place}",
    "{first} {place} with {second} nearby",
    "{first} and {second} on a {background} background",
    "a {background} picture showing {first}",
    "two shapes including {first} {place}",
    "someone has drawn {first} {relation} {second}",
)
_SYNONYM_SHARE = 0.25


@dataclass(frozen=True)
class _Shape:
    names: tuple[str, str]
    colour: tuple[int, int, int]
    radius: int
    row: int
    column: int


def draw_scenes(folder: Path, splits: dict[str, int], seed: int = 0) -> Path:
    """Write pictures and a caption file into `folder`, and return the caption file."""
    folder.mkdir(parents=True, exist_ok=True)
    chance = random.Random(seed)
    images = []
    splits_of: dict[object, str] = {}
    for split, count in splits.items():
        for number in range(count):
            while True:  # no scene is in two splits
                background = chance.choice(list(_BACKGROUNDS))
                shapes = [_random_shape(chance, cell) for cell in chance.sample(range(GRID**2), 2)]
                if splits_of.setdefault((background, frozenset(shapes)), split) == split:
                    break
            name = f"{split}-{number:04}.png"
            _draw(shapes, background).save(folder / name)
            sentences = [
                {"raw": _describe(chance, sentence, shapes, background)}
                for sentence in chance.sample(_SENTENCES, 5)
            ]
            images.append({"filename": name, "split": split, "sentences": sentences})
    write_json(folder / "captions.json", {"images": images}, indent=None)
    return folder / "captions.json"


def _random_shape(chance: random.Random, cell: int) -> _Shape:
    colour, radius = chance.choice(list(_COLOURS)), chance.choice(list(_SIZES))
    return _Shape(chance.choice(_SHAPES), colour, radius, *divmod(cell, GRID))


def _draw(shapes: list[_Shape], background: tuple[int, int, int]) -> Image.Image:
    picture = Image.new("RGB", (GRID * _CELL, GRID * _CELL), background)
    pen = ImageDraw.Draw(picture)
    for shape in shapes:
        x, y, r = (shape.column + 0.5) * _CELL, (shape.row + 0.5) * _CELL, shape.radius
        match shape.names[0]:
            case "circle":
                pen.ellipse((x - r, y - r, x + r, y + r), shape.colour)
            case "square":
                pen.rectangle((x - r, y - r, x + r, y + r), shape.colour)
            case "triangle":
                pen.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], shape.colour)
            case "cross":
                pen.rectangle((x - r, y - r / 4, x + r, y + r / 4), shape.colour)
                pen.rectangle((x - r / 4, y - r, x + r / 4, y + r), shape.colour)
    return picture


def _describe(
    chance: random.Random, sentence: str, shapes: list[_Shape], background: tuple[int, int, int]
) -> str:
    def word(synonyms: tuple[str, str]) -> str:
        return synonyms[chance.random() < _SYNONYM_SHARE]

    def phrase(shape: _Shape) -> str:
        size = [word(_SIZES[shape.radius])] if chance.random() < 0.4 else []
        text = " ".join([*size, word(_COLOURS[shape.colour]), word(shape.names)])
        return f"an {text}" if text[0] in "aeiou" else f"a {text}"

    first, second = chance.sample(shapes, 2)
    relation = (
        "beside" if first.row == second.row else "above" if first.row < second.row else "below"
    )
    return sentence.format(
        first=phrase(first),
        second=phrase(second),
        relation=relation,
        place=_PLACES[first.row][first.column],
        background=word(_BACKGROUNDS[background]),
    )
