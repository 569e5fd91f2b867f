"""CSV, TSV and their relatives, with or without a header."""

import re
from collections.abc import Iterable
from itertools import product

from varicap.captions.names import is_photo_name
from varicap.captions.readers.binary_tables import UNCOMPUTED
from varicap.captions.readers.columns import (
    IMAGE_COLUMNS,
    ColumnNames,
    find_columns,
    goes_by_order,
    is_prediction,
    is_reference,
    is_split,
    names_a_caption,
    names_an_image,
    plain,
    spellings,
)
from varicap.captions.readers.records import Collector, without_caption_number
from varicap.captions.readers.rows import DELIMITERS, Row, first_rows, split_rows
from varicap.captions.readers.values import captions_in
from varicap.core.errors import VaricapError, counted, excerpt, warn
from varicap.text.spreadsheets import unguarded

_NUMBERED_CAPTION = re.compile(r"\s*(\d+)\s+(\S.*)")
_NUMBER = re.compile(r"\s*-?[\d.,]+\s*")
_SCORE = re.compile(r"-?\d+(\.\d+)?")  # in prose, a space would follow the comma
_ROUNDED_NUMBER = re.compile(r"\d([.,]\d+)?[eE]\+\d+|\d{17,}\.0+")


def find_header(text: str, chosen: ColumnNames) -> tuple[str, Row] | None:
    """The delimiter and the first row that names both an image column and a caption column."""
    headers = [
        (delimiter, row)
        for delimiter in DELIMITERS
        for row in first_rows(text, delimiter)
        if names_an_image(row.cells, chosen) and names_a_caption(row.cells, chosen)
    ]
    headers = headers or [
        (delimiter, row)
        for delimiter in reversed(DELIMITERS)
        for row in first_rows(text, delimiter)
        if goes_by_order(row.cells, chosen) and (len(row.cells) > 1 or _is_one_name(row, text))
    ]
    return min(headers, key=lambda found: (found[1].line, -len(found[1].cells)), default=None)


def _is_one_name(row: Row, text: str) -> bool:
    """Whether the text opens with a single column's name, and not with several in one cell."""
    return text.lstrip().startswith(row.cells[0]) and not re.search(r"[\s,;|]", row.cells[0])


def read_table(
    text: str, delimiter: str, header: Row, collector: Collector, chosen: ColumnNames
) -> None:
    below = [row.cells for row in first_rows(text, delimiter) if row.line > header.line]
    numbers = set()
    for column, name in enumerate(map(str.strip, header.cells)):
        cells = (each[column] for each in below if column < len(each))
        sided = (is_prediction(name) or is_reference(name)) and name != chosen.caption
        if sided and below and all(map(_NUMBER.fullmatch, cells)):
            numbers.add(name)
    table = _Table(collector, delimiter, header, chosen, numbers)
    rows = split_rows(text, delimiter)
    for row in rows:
        if row.line >= header.line:
            break
        collector.pass_over_title(row.line, row.cells)
    table.read(rows)


def read_bare_table(text: str, collector: Collector, chosen: ColumnNames) -> None:
    """Read rows of an image and a caption with no header, or raise why this is no table."""
    starts = [
        (delimiter, row) for delimiter in DELIMITERS for row in first_rows(text, delimiter)[:1]
    ]
    starts = [(delimiter, row) for delimiter, row in starts if len(row.cells) > 1]
    # A caption may hold any delimiter, but only the real one sets the image's name apart.
    for image, (delimiter, row) in product((0, 1), starts):
        if _names_image(row.cells[image]):
            if chosen.split or chosen.among([]).given() or len(_without_blank_tail(row.cells)) > 2:
                raise collector.error(
                    f"line {row.line}",
                    "no header says which column is which. Add a first line that names them, "
                    "such as `image` and `caption`.",
                )
            names = ["caption", "image"] if image else ["image", "caption"]
            table = _Table(collector, delimiter, Row(row.line, names, frozenset()), chosen, set())
            table.read(split_rows(text, delimiter))
            return
    if chosen.role and _is_plain_lines(text, collector):
        for number, line in enumerate(text.rstrip().split("\n"), 1):
            collector.add_unnamed(f"line {number}", [line])
        return
    if starts:
        delimiter, header = max(starts, key=lambda start: len(start[1].cells))
        read_table(text, delimiter, header, collector, chosen)  # says which name is missing
        return
    opening = text.lstrip()[:100].partition("\n")[0]
    raise collector.error(
        "line 1",
        f"{excerpt(opening)} starts no caption file that varicap knows. Give JSON, JSON Lines, "
        "a Flickr token file, or a table with a column of images and a column of captions.",
    )


def _is_plain_lines(text: str, collector: Collector) -> bool:
    """Say whether each line is a caption, with nothing that could be the name of its image."""
    lines = [row.cells for row in first_rows(text, "\t")]
    words = [word for cells in lines for word in re.split(r"[\s,;|:#\"]+", cells[0])]
    return (
        collector.path.suffix.lower() not in (".csv", ".tsv", ".json", ".jsonl", ".xlsx")
        and all(len(_without_blank_tail(cells)) == 1 for cells in lines)
        and not any(map(is_photo_name, words))
        and not all(re.match(r"\s*(\d+\b|[^\s,;|]*[,;|])", cells[0]) for cells in lines)
    )


class _Table:
    def __init__(
        self,
        collector: Collector,
        delimiter: str,
        header: Row,
        chosen: ColumnNames,
        numbers: set[str],
    ) -> None:
        self._collector = collector
        self._delimiter = delimiter
        self._chosen = chosen
        self._numbers = numbers  # columns of them: a "prediction" of 0.9 is no caption
        self._rejoined: list[int] = []
        self._take_header(header)

    def _take_header(self, header: Row) -> None:
        names = _without_blank_tail([name.strip() for name in header.cells])
        self._names = [f"{name} (numbers)" if name in self._numbers else name for name in names]
        try:
            self._columns = find_columns(self._names, self._chosen)
        except VaricapError as error:
            raise self._collector.error(f"line {header.line}", str(error)) from None
        self._collector.used_columns |= self._chosen.among(self._names).given()
        if self._columns.notice:
            self._collector.warn_once(self._columns.notice)
        self._first_id: str | None = None
        self._plain = list(map(plain, self._names))
        places = (self._columns.id, *self._columns.captions)
        self._needed = {self._plain[place] for place in places if place is not None}
        self._sign = spellings({*self._needed, *IMAGE_COLUMNS, plain(self._chosen.image or "")})

    def _is_header(self, cells: list[str]) -> bool:
        """Say whether another file was joined on here. Its columns may have any order."""
        if not any(map(self._sign.fullmatch, map(str.casefold, cells))):
            return False  # as for nearly every row, which is spared the slow tests below
        if any(map(_names_image, cells)):
            return False
        names = set(map(plain, cells)) - {""}
        if names >= self._needed:
            return True
        roles = (names_an_image, names_a_caption)
        known = (
            name in self._plain
            or is_split(name)
            or any(role([name], self._chosen) for role in roles)
            for name in names
        )
        return all(known) and all(role(cells, self._chosen) for role in roles)

    def read(self, rows: Iterable[Row]) -> None:
        count = 0
        for row in rows:
            if self._is_header(row.cells):
                self._take_header(row)
            else:
                self._read_row(row)
                count += 1
        if count and len(self._rejoined) == count:
            raise self._collector.error(
                f"line {self._rejoined[0]}",
                f"every row has more cells than the {len(self._names)} that are named. Name each "
                f"column in a header, or put quotes around captions that hold {self._delimiter!r}.",
            )
        if self._rejoined:
            warn(
                f"{self._collector.path}: there are more cells than in the header in "
                f"{counted(len(self._rejoined), 'row')}, from line {self._rejoined[0]}. They are "
                f"read as captions that hold {self._delimiter!r} without quotes."
            )

    def _read_row(self, row: Row) -> None:
        where, columns = f"line {row.line}", self._columns
        self._check_quotes(where, row)
        cells = [unguarded(cell.strip()) for cell in self._fitted(where, row)]
        if UNCOMPUTED in cells:
            self._check_formulas(where, cells)
        # With a column for each caption, an image that has fewer leaves some blank.
        filled = [cells[column] for column in columns.captions if cells[column]]
        captions = columns.gathered(captions_in(cell, self._chosen) for cell in filled or [""])
        split = None if columns.split is None else cells[columns.split]
        if columns.id is None:
            self._collector.add_unnamed(where, captions, split)
            return
        image_id = self._image_id(where, cells[columns.id], has_caption=bool(filled))
        file_name = image_id if is_photo_name(image_id) else None
        if columns.file is not None and columns.file != columns.id:
            file_name = cells[columns.file] or file_name
        key, file_name, shard = columns.identify(image_id, file_name, cells)
        self._collector.add(where, key, captions, file_name=file_name, split=split, shard=shard)

    def _check_formulas(self, where: str, cells: list[str]) -> None:
        columns = self._columns
        for column in (columns.id, columns.file, columns.folder, columns.split, *columns.captions):
            if column is not None and cells[column] == UNCOMPUTED:
                raise self._collector.error(
                    where,
                    f"the formula under {excerpt(self._names[column])} has no stored value. Open "
                    "the workbook in a spreadsheet program, and save it again.",
                )

    def _fitted(self, where: str, row: Row) -> list[str]:
        """The row's cells, as many as the header has."""
        cells, width = row.cells, len(self._names)
        last = width - 1
        surplus = _without_blank_tail(cells)[last:]
        if len(surplus) > 1:
            if (
                self._columns.captions != (last,)
                or self._delimiter == "\t"
                or last in row.quoted
                or any(is_photo_name(cell.strip()) for cell in surplus)
                or _SCORE.fullmatch(surplus[-1])
            ):
                remedy = "Name each column, or put quotes around a cell that holds the delimiter."
                raise self._misfit(where, row, remedy)
            self._rejoined.append(row.line)
            return [*cells[:last], self._delimiter.join(surplus)]
        if len(cells) > self._columns.captions[0]:
            return cells + [""] * (width - len(cells))
        # One row of Kaggle's Flickr30k has no delimiter between its number and its caption.
        merged = _NUMBERED_CAPTION.fullmatch(cells[-1])
        if merged and len(cells) == last and plain(self._names[last - 1]) == "commentnumber":
            warn(f"{self._collector.path}, {where}: a missing {self._delimiter!r} is assumed.")
            return [*cells[:-1], merged[1], merged[2]]
        raise self._misfit(where, row, "Complete the row, or quote a caption that spans lines.")

    def _misfit(self, where: str, row: Row, remedy: str) -> VaricapError:
        return self._collector.error(
            where,
            f"expected {len(self._names)} cells, but {excerpt(self._delimiter.join(row.cells))} "
            f"has {len(row.cells)}. {remedy}",
        )

    def _check_quotes(self, where: str, row: Row) -> None:
        """Refuse a stray quote that swallows the rows below it, or lets a cut-off file pass."""
        with_quotes = [position for position, cell in enumerate(row.cells) if '"' in cell]
        for position in sorted({*row.quoted, *with_quotes[-1:]}):
            cell = row.cells[position]
            if position in row.quoted:
                faulty = "\n" in cell and self._swallows_rows(where, row, cell)
            else:
                opens = self._delimiter in ",;" and cell.lstrip().startswith('"')
                faulty = opens and cell.count('"') == 1
            if faulty:
                raise self._collector.error(
                    where, f'the quote that opens {excerpt(cell)} is not closed. Add the closing ".'
                )

    def _swallows_rows(self, where: str, row: Row, cell: str) -> bool:
        """Say whether a quoted cell holds further rows.

        A photo's name proves it. A number may be how a caption's second line starts.
        """
        column = self._columns.id
        if column is None or column >= len(row.cells):
            return False
        lines = [line.split(self._delimiter) for line in cell.split("\n")[1:]]
        lines = [cells for cells in lines if len(cells) > max(column, 1)]
        names = [cells[column].strip() for cells in lines]
        numbered = (cells for cells in lines if cells[column].strip().isdigit())
        if row.cells[column].strip().isdigit() and len(self._names) in map(len, numbered):
            self._collector.warn_once(
                f"the quoted cell on {where} has a line that looks like a row. It is read as part "
                "of the cell. If it is a row, close the quote above it."
            )
        return any(is_photo_name(without_caption_number(name)) for name in names)

    def _image_id(self, where: str, cell: str, *, has_caption: bool) -> str:
        cell = without_caption_number(cell)  # a token file made into a table
        if _ROUNDED_NUMBER.fullmatch(cell):
            raise self._collector.rounded(where, cell)
        if re.fullmatch(r"\d+\.0+", cell):  # pandas, once a column has had a gap
            cell = cell.partition(".")[0]
        self._first_id = self._first_id or cell
        # A row of totals, or the second line of a caption.
        out_of_place = " " in cell or not has_caption
        if cell and out_of_place and _names_image(self._first_id) and not _names_image(cell):
            raise self._collector.error(
                where,
                f"{excerpt(cell)} doesn't name an image as {excerpt(self._first_id)} does. "
                "Remove the row, or quote a caption that spans lines.",
            )
        return cell


def _names_image(cell: str) -> bool:
    return cell.strip().isdigit() or is_photo_name(without_caption_number(cell.strip()))


def _without_blank_tail(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
