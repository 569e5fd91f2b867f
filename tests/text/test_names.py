import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from varicap import VaricapWarning
from varicap.captions.names import ImageName, Names, match_listing


def match_names(entries, names):
    return [[names[place] for place in each.fitting] for each in match_listing(entries, names)]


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
    assert match_names([ImageName(name)], files) == [expected]


def test_ids_and_file_names_are_never_mixed():
    entries = [ImageName("1", "2.jpg"), ImageName("2", "8.jpg"), ImageName("3", "9.jpg")]
    assert match_names(entries, ["1", "2", "3"]) == [["1"], ["2"], ["3"]]
    assert match_names(entries, ["2", "8"]) == [["2"], ["8"], []]


def pairs(ours, theirs):
    matches = Names(theirs).match(ours)
    return {(own, place) for own, (place, _) in enumerate(matches) if place is not None}


paths = st.builds(
    lambda folders, stem, extension: "/".join([*folders, stem + extension]),
    st.lists(st.sampled_from(["train", "Train", "test", "data"]), max_size=2),
    st.sampled_from(["1", "01", "2", "é", "e\u0301", "COCO_val2014_000000000001"]),
    st.sampled_from(["", ".jpg", ".JPG", ".png"]),
)
images = st.lists(
    paths.map(ImageName) | st.builds(ImageName, st.sampled_from("1234"), paths),
    max_size=5,
    unique_by=lambda image: image.id,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(images, images)
def test_matching_is_symmetric_and_never_overrules_a_folder(ours, theirs):
    found = pairs(ours, theirs)
    assert found == {(own, place) for place, own in pairs(theirs, ours)}
    assert len({place for _, place in found}) == len(found)
    for own, place in found:
        folders = (
            (each.file_name or each.id).lower().split("/")[-2::-1]
            for each in (ours[own], theirs[place])
        )
        assert all(a == b for a, b in zip(*folders, strict=False))


def test_a_file_name_decides_against_an_id():
    ours = [ImageName("1", "b.jpg"), ImageName("2", "z.jpg")]
    assert pairs(ours, [ImageName("1", "a.jpg"), ImageName("2", "b.jpg")]) == {(0, 1)}


@pytest.mark.parametrize("name", ["birds/1.jpg", "birds/2.jpg"])
def test_a_missing_photo_does_not_borrow_one_from_the_top_folder(name):
    matches = match_listing(
        [ImageName("fish/1.jpg"), ImageName(name)], ["fish/1.jpg", "1.jpg", "2.jpg"]
    )
    assert [each.place for each in matches] == [0, None]


@pytest.mark.parametrize(
    ("image", "how"),
    [
        (ImageName("7", "9f3e.jpg"), "ids"),
        (ImageName("/data/upload/3/0a1b2c3d-7.jpg"), "Label Studio"),
    ],
)
def test_photos_under_other_names_are_found_with_a_warning(image, how):
    with pytest.warns(VaricapWarning, match=how):
        assert match_listing([image], ["6.jpg", "7.jpg"])[0].place == 1
