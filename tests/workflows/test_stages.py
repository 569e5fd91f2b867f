"""A new stage is a function in a list, and the runner does the rest."""

from dataclasses import replace

import pytest
from chat import Chat
from judging import colours, picture
from local_server import serving

import varicap
from varicap.core.errors import ItemError
from varicap.judges.table import load_judge
from varicap.pipeline.draft import Draft
from varicap.pipeline.presets import Selection
from varicap.pipeline.recipe import Recipe, build_pipeline
from varicap.pipeline.runner import Pipeline


def draft(key, colour="red", **fields):
    return Draft(key, lambda: picture(colour), **fields)


def test_a_stage_puts_edited_candidates_into_the_pool():
    asked = []
    judge = load_judge(lambda photo, texts: asked.append(texts) or colours(photo, texts), "cpu")
    recipe = Recipe(judge=judge, selection=Selection(diversity=0), n=1)

    def cut_doubted_words(drafts):
        for each in drafts:
            edited = (
                recipe.wording.read(" ".join(w for w in c.words if w not in c.verdict.doubts))
                for c in each.pool.candidates
            )
            each.pool = each.pool.extended(edited)

    *first, judging, dropping, choosing = build_pipeline(recipe).stages
    pipeline = Pipeline([*first, judging, cut_doubted_words, judging, dropping, choosing])
    (done,) = pipeline([draft("a", given=["a blue box on a table", "a green box on a table"])])
    assert done.captions == ["a box on a table"] and done.verdicts[0].truth == 0.9
    assert asked[1:] == [["a box on a table"]]


def test_a_stage_gives_each_photo_its_own_prompt(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def ask_by_name(drafts):
        for each in drafts:
            each.prompt = f"Describe the {each.key}."

    with serving(chat := Chat()) as url:
        usual = build_pipeline(varicap.load("m", server=url).recipe())
        done = list(replace(usual, stages=[ask_by_name, *usual.stages])(map(draft, ["cat", "sky"])))
    prompts = {each["messages"][0]["content"][1]["text"] for each in chat.answered}
    assert prompts == {"Describe the cat.", "Describe the sky."}
    assert [len(each.captions) for each in done] == [5, 5]


def test_a_photo_is_decoded_once_for_the_writer_and_the_judge_and_then_let_go(trained):
    reads = []
    one = Draft("a", lambda: reads.append(1) or picture())
    (done,) = build_pipeline(varicap.load(trained, judge=colours).recipe(n=2))([one])
    assert len(done.verdicts) == 2 and reads == [1]
    assert not done.views and not done._photos


def test_one_photos_error_leaves_the_others_of_its_batch_alone():
    batches = []

    def fussy(drafts):
        if any(each.key == "b" for each in drafts):
            raise ItemError("not b")

    stages = [fussy, lambda drafts: batches.append([each.key for each in drafts])]
    done = list(Pipeline(stages, batch_size=3)(map(draft, "abcd")))
    assert [bool(each.error) for each in done] == [False, True, False, False]
    assert batches == [["a", "c"], ["d"]]


def test_a_judge_that_fails_on_a_grey_picture_too_ends_the_job():
    pipeline = build_pipeline(Recipe(judge=load_judge(lambda *_: 1 / 0, "cpu")))
    with pytest.raises(varicap.VaricapError, match=r"ZeroDivisionError.*for any photo"):
        list(pipeline([draft("a", given=["a box"])]))
