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


def test_a_pair_that_the_authors_join_is_neither_of_its_words(synonyms):
    synonyms.write_text("train\nplate\ndog")
    captions = {"a": "train tracks by the home plate", "b": "a dog, a train and a hot dog"}
    assert chair(captions, synonyms, {"a": [], "b": ["dog"]}) == {"chair_s": 50, "chair_i": 50}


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


def test_chair_needs_the_words_for_its_objects():
    with pytest.raises(VaricapError, match=r"LisaAnne/Hallucination.*`synonyms`"):
        chair({"a": "a dog", "b": "a dog"}, None)


@pytest.mark.filterwarnings("ignore:.*has no line for 'kettle'")
def test_a_category_that_no_image_shows_can_be_invented(synonyms, tmp_path):
    instances = {
        "images": [{"id": "a"}, {"id": "b"}],
        "annotations": [{"image_id": "a", "category_id": 1}],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "kettle"}],
    }
    (path := tmp_path / "instances.json").write_text(json.dumps(instances))
    assert chair({"a": "a dog", "b": "a kettle"}, synonyms, path)["chair_s"] == 50
    path.write_text(json.dumps(instances | {"annotations": []}))
    with pytest.raises(VaricapError, match="labels no object"):
        chair({"a": "a dog", "b": "a kettle"}, synonyms, path)


def test_the_signature_names_the_labels_and_the_synonyms(synonyms):
    def signature(objects):
        options = {"objects": objects, "synonyms": synonyms, "metrics": "chair_s"}
        return varicap.score({"a": "a dog", "b": "a dog"}, REFERENCES, **options)["signature"]

    first, relabelled = signature(OBJECTS), signature(OBJECTS | {"b": ["dog"]})
    synonyms.write_text(synonyms.read_text() + ", loo")
    assert len({first, relabelled, signature(OBJECTS)}) == 3


def test_the_published_synonyms_are_known_by_name(real_data):
    options = {"objects": OBJECTS, "synonyms": real_data / "coco/chair_synonyms.txt"}
    result = varicap.score({"a": "a dog", "b": "a dog"}, REFERENCES, metrics="chair_s", **options)
    assert "|synonyms:rohrbach2018|" in result["signature"]


def test_content_recall_is_of_the_whole_set_and_of_stems():
    candidates = {"a": ["puppies playing", "the man"], "b": ["a a a", "on a plate"]}
    scores = varicap.score(candidates, REFERENCES, metrics="content_recall")["scores"]
    assert scores["content_recall"] == pytest.approx(100 * (3 / 5 + 1 / 3) / 2)
