"""False captions against true words, beside an untuned model's temperature curve.

python benchmarks/temperature_curve.py STUDY MODEL --out FIGURE.svg [--also SYSTEM]...

STUDY is a folder that true_content.py has had read. The curve is of its systems "MODEL,
temperature T", and those named "MODEL + ..." are compared with it.
"""

from pathlib import Path

import numpy as np
from by_image import with_interval
from cyclopts import run
from matplotlib import rc_context
from matplotlib.figure import Figure
from true_content import measured, ratio


def point(system, images):
    """Return the true words of a set, and the percentage of false captions."""
    return [ratio([system[image][name] for image in images]) for name in ("true words", "false, %")]


def false_at(words, curve):
    """Return the curve's false captions where it first says that much, or else the most."""
    said, false = np.array(curve).T
    rising = said == np.maximum.accumulate(said)
    return np.interp(words, said[rising], false[rising])


def main(study: Path, model: str, out: Path, also: tuple[str, ...] = ()):
    found, prefix = measured(study, "*"), f"{model}, temperature "
    names = sorted((n for n in found if n.startswith(prefix)), key=lambda n: float(n.split()[-1]))
    images = np.array([*found[names[0]]])
    others = [name for name in found if name.startswith(f"{model} + ")]

    def curve(rows=slice(None)):
        return [point(found[name], images[rows]) for name in names]

    for name in others:

        def fewer(rows, system=found[name]):
            words, false = point(system, images[rows])
            return 100 * (1 - false / false_at(words, curve(rows)))

        print(f"{name}: {with_interval(fewer, images)} % fewer false captions than the curve")

    axes = Figure(figsize=(8, 5), layout="constrained").subplots()
    axes.plot(*np.array(curve()).T, ".-", color="grey", label=f"{model}, untuned, by temperature")
    for name, place in zip(names, curve(), strict=True):
        axes.annotate(name.removeprefix(prefix), place, (5, -3), textcoords="offset points")
    for number, name in enumerate([*others, *also]):
        axes.plot(*point(found[name], found[name]), "osD^v<>P*X"[number % 10], label=name)
    axes.set(xlabel="True words in a set", ylabel="False captions, %")
    axes.set_ylim(axes.get_ylim()[1], 0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside right upper", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "varicap"}):
        axes.figure.savefig(out, metadata={"Date": None} if out.suffix == ".svg" else None)


if __name__ == "__main__":
    run(main)
