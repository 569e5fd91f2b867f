"""Systems as points in the plane of accuracy and diversity."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from varicap.files import atomic

Scores = Mapping[str, float]


def plot_plane(path: Path, systems: Mapping[str, Scores], references: Scores, title: str) -> None:
    figure = Figure(figsize=(6.4, 4.6), layout="constrained")
    axes = figure.subplots()
    for (name, scores), marker in zip(systems.items(), "os^Dv<>ph", strict=False):
        axes.scatter(scores["cider"], scores["self_cider"], s=70, marker=marker, label=name)
    axes.scatter(
        references["cider"],
        references["self_cider"],
        s=200,
        marker="*",
        c="black",
        label="references",
    )
    axes.set(xlabel="Accuracy (CIDEr)", ylabel="Diversity (self-CIDEr)", title=title)
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with atomic(path) as partial:
        figure.savefig(partial, format=path.suffix[1:], dpi=150)
