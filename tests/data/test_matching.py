import pytest

from varicap.data.entries import Entry
from varicap.data.matching import match_names


def entry(image_id, file_name=None):
    return Entry(image_id, file_name, None, [], [])


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("a.jpg", ["a.jpg", "a.png", "x/a.jpg"], ["a.jpg"]),
        ("a.jpg", ["x/y/a.jpg", "x/y/a.png"], ["x/y/a.jpg"]),
        ("a", ["a.JPG", "ab.jpg"], ["a.JPG"]),
        ("a.jpg", ["x/a.jpg", "y/a.jpg"], ["x/a.jpg", "y/a.jpg"]),
        ("x/a.jpg", ["y/a.jpg"], []),
        ("C:\\data\\x\\a.jpg", ["x/a.jpg", "y/a.jpg"], ["x/a.jpg"]),
        ("caf\u00e9.jpg", ["cafe\u0301.jpg"], ["cafe\u0301.jpg"]),
        ("42", ["COCO_val2014_000000000042.jpg", "142.jpg"], ["COCO_val2014_000000000042.jpg"]),
        ("val2014/COCO_val2014_000000000042.jpg", ["42", "4"], ["42"]),
        ("a.jpg", ["a.png"], []),
        ("a.jpg.1", ["a.jpg"], []),
    ],
)
def test_names(name, files, expected):
    assert match_names([entry(name)], files) == [expected]


def test_ids_and_file_names_are_never_mixed():
    entries = [entry("1", "2.jpg"), entry("2", "8.jpg"), entry("3", "9.jpg")]
    assert match_names(entries, ["1", "2", "3"]) == [["1"], ["2"], ["3"]]
    assert match_names(entries, ["2", "8"]) == [["2"], ["8"], []]
