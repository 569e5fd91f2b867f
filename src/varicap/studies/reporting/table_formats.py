"""A table as Markdown, LaTeX and CSV."""

import csv
import io
import re

from varicap.studies.reporting.tables import Cell, Figure, Table
from varicap.text.spreadsheets import spreadsheet_text

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, it would open an optional argument
    "*": "{*}",
    "±": r"$\pm$",
}


def value_text(figure: Figure) -> str:
    return f"{figure.value:{'+' if figure.signed else ''}z.{figure.digits}f}"


def margin_text(figure: Figure) -> str:
    margin = "" if figure.margin is None else f" ± {figure.margin:.{figure.digits}f}"
    return margin + (" *" if figure.starred else "")


def _text(cell: Cell) -> str:
    if isinstance(cell, Figure):
        return value_text(cell) + margin_text(cell)
    return " ".join((cell or "").split())


def markdown(table: Table) -> str:
    def line(cells: list[Cell]) -> str:
        texts = (
            re.sub(r"([\\|*_`<\[&~])", r"\\\1", _text(c)) if isinstance(c, str) else _text(c)
            for c in cells
        )
        return f"| {' | '.join(texts)} |\n"

    rule = "".join("---|" if table.is_text(i) else "--:|" for i in range(len(table.header)))
    body = "".join(map(line, table.rows))
    return f"{line([*table.header])}|{rule}\n{body}\n{table.note}\n"


def latex(table: Table) -> str:
    """Return the table as LaTeX, which needs the booktabs package."""

    def escaped(cell: Cell) -> str:
        text = _text(cell).translate(str.maketrans(_LATEX))
        return text.replace("-", "$-$") if isinstance(cell, Figure) else text

    def line(cells: list[Cell]) -> str:
        return " & ".join(map(escaped, cells)) + r" \\"

    columns = "".join("l" if table.is_text(i) else "r" for i in range(len(table.header)))
    lines = [
        f"% {table.note}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line([*table.header]),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def comma_separated(table: Table) -> str:
    """Return the table as CSV, with plain numbers and each margin in a column of its own."""
    columns: dict[str, list[object]] = {}
    for index, title in enumerate(table.header):
        cells = [row[index] for row in table.rows]
        columns[title] = [
            round(c.value, 4) if isinstance(c, Figure) else spreadsheet_text(c or "") for c in cells
        ]
        margins = [c.margin if isinstance(c, Figure) else None for c in cells]
        if any(margin is not None for margin in margins):
            columns[f"{title} margin"] = ["" if m is None else round(m, 4) for m in margins]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


FORMATS = {"md": markdown, "tex": latex, "csv": comma_separated}
