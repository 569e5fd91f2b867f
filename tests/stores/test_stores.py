import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from albums import Person, draw
from starlette.exceptions import HTTPException

import varicap
from varicap import VaricapError
from varicap.captions.readers import read_captions
from varicap.server.review_folder import ConflictError


def write_lines(path, *entries):
    Path(path).write_text("".join(json.dumps(each) + "\n" for each in entries))


def entries_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture(scope="module")
def model(trained):
    return varicap.load(trained)


@pytest.mark.parametrize("how", ["beside it", "from elsewhere", "after it has gone"])
def test_an_entry_is_not_taken_for_another_folders_photo(how, monkeypatch):
    draw("other", "a.png")
    Person("photos", "all.jsonl").saves("a.png", "first")
    top = Path()
    if how == "from elsewhere":
        monkeypatch.chdir("other")
        top = Path("..")
    elif how == "after it has gone":
        shutil.rmtree("photos")
    person = Person(top / "other", top / "all.jsonl")
    assert person.sees("a.png")["captions"] == []
    person.saves("a.png", "second")
    assert [each["captions"] for each in entries_in(top / "all.jsonl")] == [["first"], ["second"]]


def test_folders_that_are_served_from_inside_share_a_file(monkeypatch, tmp_path):
    draw("other", "a.png")
    for folder in ("photos", "other"):
        monkeypatch.chdir(tmp_path / folder)
        assert Person(".", "../all.jsonl").saves("a.png", folder)["captions"] == [folder]
    assert [e["image"] for e in entries_in("../all.jsonl")] == ["photos/a.png", "other/a.png"]


@pytest.mark.parametrize("out", [None, "all.csv"])
def test_a_renamed_folder_keeps_its_captions_and_reviews(out, photos):
    Person(photos, out).saves("a.png", "mine")
    shutil.copytree(photos, "holiday", copy_function=shutil.copy)
    shutil.rmtree(photos)
    entry = Person("holiday", out).sees("a.png")
    assert (entry["captions"], entry["state"]) == (["mine"], "reviewed")


def test_a_review_is_of_one_text_and_one_picture(photos):
    person = Person(photos)
    shown = {name: person.saves(name, "a ferry") for name in ("a.png", "b.png", "c.png")}
    (photos / "a.txt").write_text("unread\n")
    shutil.copy(draw("other", "b.png") / "b.png", photos)
    for old, new in [("c.png", "d.png"), ("c.txt", "d.txt")]:
        (photos / old).rename(photos / new)
    states = [person.sees(name)["state"] for name in ("a.png", "b.png", "d.png")]
    assert states == ["captioned", "captioned", "reviewed"]
    with pytest.raises(ConflictError):
        person.saves(shown["b.png"], "a ferry")
    assert person.saves("a.png")["state"] == "uncaptioned"


def test_nothing_is_saved_for_a_photo_that_is_gone_or_of_another_folder(photos):
    person = Person(photos)
    entry = person.sees("a.png")
    (photos / "a.png").rename(draw("other") / "a.png")
    for anyone in (person, Person("other")):
        with pytest.raises(HTTPException, match="not in the folder"):
            anyone.saves(entry, "late")
    assert not list(Path().rglob("*.txt"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_what_was_edited_changes_in_a_text_file(encoding, photos):
    (text := photos / "a.txt").write_bytes(old := "One.  Twö. \r\n\r\nThree".encode(encoding))
    person = Person(photos)
    assert person.approves("a.png")["state"] == "reviewed" and text.read_bytes() == old
    person.saves("a.png", "One.  Twö.", "Three!", "Four\nfive\0")
    assert text.read_bytes().decode() == "One.  Twö. \r\n\r\nThree!\r\nFour five"


def test_a_description_keeps_its_paragraphs_and_undoing_restores_a_file(photos):
    text = "A dog runs.  It is\nbrown.\n\nThe lawn is wide. It is green.\n\n\nNo one else. Just sky"
    (file := Path("photos/a.txt")).write_text(text)
    person = Person("photos")
    (caption,) = person.sees("a.png")["captions"]
    for old, new in [("brown.", "black, and old."), ("The lawn", "A lawn"), ("No one else. ", "")]:
        person.saves("a.png", caption.replace(old, new))
        assert file.read_text() == text.replace(old, new).replace("  ", " ")
        person.saves("a.png", "another", "and a third")
        person.saves("a.png", caption)
        assert file.read_text() == text


def test_only_what_was_edited_changes_in_json_lines():
    theirs = '{"captions":[],"image":"photos/b.png","licence":"\\u00a9", "n": 1e3}\n'
    own = {"image": "photos/a.png", "captions": ["x"], "scores": [1.0], "split": "val"}
    Path("all.jsonl").write_text(theirs + json.dumps(own))
    Person("photos", "all.jsonl").saves("a.png", "y")
    edited = '{"image": "photos/a.png", "captions": ["y"], "split": "val"}\n'
    assert Path("all.jsonl").read_text() == theirs + edited


def test_only_what_was_edited_changes_in_a_spreadsheets_file():
    head = "sep=;\r\nSplit;Caption;Image;Score\r\n"
    Path("all.csv").write_bytes(
        f"{head}val; x;a.png;0,5\r\nval;y;a.png;0,4\r\ntest;z;b.png;1\r\n".encode()
    )
    person = Person("photos", "all.csv")
    person.saves("a.png", "x", "=y; 2", "new")
    assert Person("photos", "all.csv").sees("a.png")["captions"] == ["x", "=y; 2", "new"]
    person.saves("b.png")
    rows = 'val; x;a.png;0,5\r\nval;"\' =y; 2";a.png;\r\nval;new;a.png;\r\ntest;;b.png;\r\n'
    assert Path("all.csv").read_bytes().decode("utf-8-sig") == head + rows


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("coco.json", '{"images": [], "annotations": []}', "not as `varicap caption` writes"),
        ("twice.jsonl", '{"image": "a", "captions": []}\n' * 2, "two entries for 'a'"),
        ("commas.csv", "image,caption\na.png,one, two", "line 2"),
        ("fence.csv", "```\nimage,caption\na.png,x\n```", "line 4"),
        ("comma.jsonl", '{"image": "a", "captions": []},', "broken before ','"),
        ("wide.csv", "image,caption_1,caption_2\na.png,x,y", "one of captions"),
    ],
)
def test_a_file_that_an_edit_could_harm_is_refused(name, text, cause):
    Path(name).write_text(text)
    with pytest.raises(VaricapError, match=f"can't be edited here: .*{cause}"):
        Person("photos", name).sees("a.png")


@pytest.mark.parametrize("writer", ["page", "job"])
def test_links_and_modes_stay(writer, photos, model):
    for path in (photos / "a.txt", photos / "hard.txt", photos / "soft.txt"):
        path.write_text("a long text, which is longer than any that the model or the test writes\n")
    (photos / "a.txt").chmod(0o640)
    os.link(photos / "hard.txt", photos / "b.txt")
    (photos / "c.txt").symlink_to("soft.txt")
    if writer == "job":
        written = [e["captions"] for e in model.caption(photos, 1, sidecars=True, overwrite=True)]
    else:
        written = [Person(photos).saves(f"{stem}.png", stem)["captions"] for stem in "abc"]
    names = ("a.txt", "hard.txt", "soft.txt")
    assert [(photos / name).read_text().splitlines() for name in names] == written
    assert (photos / "a.txt").stat().st_mode & 0o777 == 0o640


def test_a_link_leads_no_job_to_write_to_another_kind_of_file(photos, model):
    Path("profile").write_text("settings\n")
    (photos / "a.txt").symlink_to("../profile")
    with pytest.warns(varicap.VaricapWarning, match="no text file"):
        assert len(model.caption(photos, sidecars=True, overwrite=True)) == 2
    assert Path("profile").read_text() == "settings\n"


def test_nothing_is_written_beside_the_photos_of_a_captions_file(photos):
    person = Person(photos, "all.json")
    person.saves("a.png", "mine")
    person.lets_the_model_fill(person.sees("b.png"), "the model's")
    assert sorted(each.name for each in photos.iterdir()) == ["a.png", "b.png", "c.png"]


def test_both_kinds_of_text_file_are_a_photos_captions(photos, model):
    for name in ("a.caption", "b.caption", "b.txt"):
        (photos / name).write_text(f"in {name}\n")
    expected = [["in a.caption"], ["in b.txt", "in b.caption"]]
    assert [each["captions"] for each in model.caption(photos, sidecars=True)[:2]] == expected
    assert [each.captions for each in read_captions(photos).images[:2]] == expected
    Person(photos).saves("a.png", "edited")
    assert (photos / "a.caption").read_text() == "edited\n" and not (photos / "a.txt").exists()
    with pytest.raises(VaricapError, match="Merge them"):
        Person(photos).saves("b.png", "edited")


def test_a_photo_that_is_named_after_another_has_its_own_text(photos):
    names = ["a.png", "a.png.webp", "b.png", "b.webp"]
    draw(photos, *names)
    for name in names:
        Person(photos).saves(name, name)
    (photos / "a.png.webp.txt").rename(photos / "a.png.txt")  # as other tools name it
    found = {each.id: each.captions for each in read_captions(photos).images if each.captions}
    assert found == {name: [name] for name in names}


@pytest.mark.parametrize("out", [None, "all.csv"])
def test_overwriting_keeps_what_a_person_has_reviewed(out, photos, model):
    draw(photos / "inner", "a.png", "b.png")
    Person(photos, out).saves("inner/a.png", "mine")
    Person(photos, out).saves("a.png", "outside the job")
    shutil.copy(photos / "c.png", photos / "inner/a.png")  # retouched since
    job = model.caption(photos.resolve() / "inner", out=out, sidecars=not out, overwrite=True)
    person = Person(photos, out)
    assert job[0]["captions"] == person.sees("inner/a.png")["captions"] == ["mine"]
    assert job[1]["captions"] == person.sees("inner/b.png")["captions"] != []
    assert person.sees("a.png")["captions"] == ["outside the job"]


def test_select_and_check_keep_it_too(photos):
    write_lines("pool.jsonl", *({"image": f"photos/{n}.png", "captions": ["a box"]} for n in "ab"))
    Person(photos, "all.jsonl").saves("a.png", "mine")
    varicap.select("pool.jsonl", n=1, out="all.jsonl", overwrite=True)
    options = {"images": photos, "judge": "judging:brevity", "overwrite": True}
    varicap.check("all.jsonl", out="all.jsonl", **options)
    found = [(each["captions"], each["truth"]) for each in entries_in("all.jsonl")]
    assert found == [(["mine"], [0.6]), (["a box"], [0.5])]


def copies():
    return {path.name: path.read_bytes() for path in Path().rglob(".varicap-replaced/*")}


def test_overwriting_copies_the_text_files_that_a_person_wrote_or_changed(photos, model, capsys):
    draw(photos, "d.png", "e.png")
    (photos / "a.txt").write_bytes(own := "Où est le bac?\r\n".encode("utf-16"))
    person = Person(photos)
    person.lets_the_model_fill(person.sees("d.png"), "from the page's model")
    model.caption(photos, sidecars=True)
    (photos / "b.txt").write_bytes(corrected := (photos / "b.txt").read_bytes() + b"and a ferry\n")
    (photos / "e.txt").write_bytes(damaged := b"\0\xff\0\0\1")
    for seed in (1, 2):
        new = model.caption(photos, sidecars=True, overwrite=True, seed=seed)
        assert copies() == {"a.txt.1.bak": own, "b.txt.1.bak": corrected, "e.txt.1.bak": damaged}
    assert capsys.readouterr().err.count("copied to photos/.varicap-replaced") == 1
    assert [e.captions for e in read_captions(photos).images] == [e["captions"] for e in new]
    (photos / "a.txt").write_text("once more")
    model.caption(photos, sidecars=True, overwrite=True)
    assert (copies()["a.txt.1.bak"], copies()["a.txt.2.bak"]) == (own, b"once more")


@pytest.mark.parametrize(
    ("verb", "out"), [("caption", "all.csv"), ("select", "all.json"), ("check", "all.jsonl")]
)
def test_overwriting_copies_a_captions_file_that_a_person_changed(verb, out, photos, model, capsys):
    given = {"photos/a.png": ["a box"]}
    job = {
        "caption": partial(model.caption, photos),
        "select": partial(varicap.select, given, n=1),
        "check": partial(varicap.check, given, images=photos, judge="judging:brevity"),
    }[verb]
    for _ in range(2):
        job(out=out, overwrite=True)
    assert not copies()
    written = Path(out).read_bytes()
    Path(out).write_bytes(changed := written.replace(b"a ", b"our "))
    job(out=out, overwrite=True)
    assert copies() == {f"{out}.1.bak": changed} and Path(out).read_bytes() == written
    assert f".varicap-replaced/{out}.1.bak" in capsys.readouterr().err


def test_undoing_a_deletion_gives_a_row_its_own_cells_back(photos):
    text = "image,caption,by\nphotos/a.png,one,first\nphotos/a.png,two,second\n"
    Path("all.csv").write_text(text)
    person = Person("photos", "all.csv")
    person.saves("a.png", "one")
    person.saves("a.png", "one", "two")
    assert Path("all.csv").read_text("utf-8-sig") == text


def test_an_entrys_description_keeps_its_paragraphs(photos):
    write_lines("all.jsonl", {"image": "photos/a.png", "captions": ["A dog.\n\n- brown"]})
    Person("photos", "all.jsonl").saves("a.png", "A big dog.\n\n- brown")
    assert entries_in("all.jsonl")[0]["captions"] == ["A big dog.\n\n- brown"]
