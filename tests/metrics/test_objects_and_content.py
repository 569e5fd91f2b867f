import json

import pytest

import varicap
from varicap import VaricapError, VaricapWarning

REFERENCES = {"a": ["a puppy plays", "a man throws a toy"], "b": ["a snack", "lunch on a plate"]}
OBJECTS = {"a": ["dog"], "b": ["hot dog"]}


@pytest.fixture
def synonyms(tmp_path):
    lines = ["dog, puppy", "hot dog", "person, man, baby", "\x1b[1mknife", "chair, seat", "toilet"]
    (tmp_path / "synonyms.txt").write_text("\n".join(lines))
    return tmp_path / "synonyms.txt"


def chair(candidates, synonyms, objects=OBJECTS):
    options = {"objects": objects, "synonyms": synonyms, "metrics": "chair_s,chair_i"}
    return varicap.score(candidates, REFERENCES, **options)["scores"]


def test_chair_counts_captions_and_mentions(synonyms):
    candidates = {
        "a": ["Two men and their puppies.", "a dog with knives and a hot dog"],  # 0 of 2, 2 of 3
        "b": ["hot dogs", "a baby dog"],  # 0 of 1, 1 of 1
    }
    assert chair(candidates, synonyms) == pytest.approx({"chair_s": 50, "chair_i": 300 / 7})


def test_a_toilet_seat_is_no_chair(synonyms):
    scores = chair({"a": "a toilet seat", "b": "a seat"}, synonyms, {"a": ["toilet"], "b": []})
    assert scores == {"chair_s": 50, "chair_i": 50}


def test_images_without_labels_are_left_out_and_named(synonyms, tmp_path):
    instances = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 1, "category_id": 9}, {"image_id": "1", "category_id": 3}],
        "categories": [{"id": 9, "name": "knife"}, {"id": 3, "name": "dog"}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(instances))
    with pytest.warns(VaricapWarning, match="leaves out 1 of 2 images"):
        scores = chair({"a": "a knife", "b": "a knife"}, synonyms, tmp_path / "instances.json")
    assert scores == {"chair_s": 0, "chair_i": 0}


def test_chair_needs_objects():
    with pytest.raises(VaricapError, match="`objects`"):
        varicap.score({"a": "a dog", "b": "a dog"}, REFERENCES, metrics="chair_s")


def test_content_recall_is_of_the_whole_set_and_of_stems():
    candidates = {"a": ["puppies playing", "the man"], "b": ["a a a", "on a plate"]}
    scores = varicap.score(candidates, REFERENCES, metrics="content_recall")["scores"]
    assert scores["content_recall"] == pytest.approx(100 * (3 / 5 + 1 / 3) / 2)
