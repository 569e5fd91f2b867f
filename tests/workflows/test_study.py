import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import runs
import tiny_pretrained

import varicap
from varicap import VaricapError
from varicap.cli.main import main
from varicap.core.fitted import FITTED
from varicap.core.plugins import allowing
from varicap.datasets.dataset import Dataset
from varicap.studies import scheduler
from varicap.studies import study as workflow
from varicap.studies.study_file import StudyFile

pytestmark = pytest.mark.filterwarnings("ignore::varicap.VaricapWarning")

STUDIES = Path(__file__).parents[2] / "studies"
SHARED = """
[train]
width = 16
feedforward = 16
max-steps = 2
calibration_images = 0
validation_images = 2
[fine_tune]
max_steps = 1
calibration_images = 0
validation_images = 2
[evaluate]
protocol = "same-captions"
metrics = ["cider", "self_cider"]
"""
RUNS = """
[runs.base]
[runs.tuned]
init = "base"
epsilon = [0.1, 0.5]
"""


@pytest.fixture
def file(tmp_path):
    def write(text=RUNS, shared=SHARED):
        (tmp_path / "study.toml").write_text(shared + text)
        return tmp_path / "study.toml"

    return write


@pytest.fixture
def run(file, scenes, tmp_path, monkeypatch):
    """Runs a study without its report, and returns the names of the tasks that it worked on."""
    worked, do = [], scheduler.Scheduler._do
    monkeypatch.setattr(workflow, "report", lambda *_, **__: None)

    def noting(self, task, count):
        worked.append(("evaluate " if hasattr(task, "stage") else "train ") + scheduler._name(task))
        do(self, task, count)

    def start(*text):
        worked.clear()
        varicap.study(file(*text), dataset=scenes, out=tmp_path / "out", device="cpu")
        return worked

    monkeypatch.setattr(scheduler.Scheduler, "_do", noting)
    return start


def test_a_study_shares_skips_and_reruns(run, tmp_path):
    tuned = [f"{verb} tuned, epsilon {e}" for e in (0.1, 0.5) for verb in ("train", "evaluate")]
    assert run() == ["train base", "evaluate base", *tuned]
    assert run() == []
    assert run(RUNS.replace("tuned", "renamed").replace("[runs.base]", "[runs.base]\nseed=0")) == []
    assert run(RUNS.replace("0.5", "0.9")) == [each.replace("0.5", "0.9") for each in tuned[2:]]
    assert run(RUNS.replace("[runs.base]", "[runs.base]\ndropout = 0"))[2:] == tuned
    assert run() == []  # the earlier work is still there

    shutil.rmtree(tmp_path / "out" / "runs")
    assert run() == []
    cooled = RUNS.replace("[runs.base]", "[runs.base]\ndecode = [{}, {temperature = 0.5}]")
    assert run(cooled) == ["train base", "evaluate base, temperature 0.5"]


def test_an_interrupted_run_resumes_and_scores_as_the_commands_do(
    run, file, scenes, tmp_path, monkeypatch, capsys
):
    from varicap.training.loop import Loop

    step = Loop._step

    def interrupted(loop, microbatches):
        if loop.learner.progress.step == 1:
            raise KeyboardInterrupt
        return step(loop, microbatches)

    text = "[runs.base]\ncheckpoint_seconds = 0"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_step", interrupted)
        run(text)
    command = ["study", file(text), "--dataset", scenes, "--out", tmp_path / "out", "--plan"]
    assert main([*map(str, command)]) == 0
    assert "1 of 2 steps" in capsys.readouterr().out
    run(text)

    options = {"width": 16, "feedforward": 16, "max_steps": 2, "calibration_images": 0}
    varicap.train(scenes, out=tmp_path / "alone", device="cpu", **options)
    alone = varicap.evaluate(tmp_path / "alone", metrics="cider,self_cider", device="cpu")
    (result,) = (tmp_path / "out" / "results").iterdir()
    assert json.loads(result.read_text())["scores"].items() <= alone["scores"].items()


def test_people_get_every_score_that_some_system_has(run, tmp_path):
    run("[runs.base]\ndecode = [{decoder = 'greedy'}, {}]")
    manifest = json.loads((tmp_path / "out" / "study.json").read_text())
    assert list(manifest["people"]["scores"]) == ["cider", "self_cider"]


def test_a_failure_stops_only_what_needs_it(run, tmp_path):
    text = RUNS.replace("[runs.base]", "[runs.base]\nlearning_rate = 1e30") + "[runs.other]"
    with pytest.raises(VaricapError, match=r"these failed.*\n  base: The loss"):
        run(text)
    assert [path.name[:6] for path in (tmp_path / "out" / "results").iterdir()] == ["other-"]


def test_two_processes_do_each_task_once(file, scenes, tmp_path):
    command = ["study", file(), "--dataset", scenes, "--out", tmp_path / "out", "--json"]
    outputs = [runs.finish(job) for job in [runs.start(*command) for _ in range(2)]]
    started = [line for _, err in outputs for line in err.splitlines() if line.startswith("[")]
    assert len(started) == len({line.partition("]")[2] for line in started}) == 6
    assert all(task["done"] for out, _ in outputs for task in json.loads(out)["tasks"])
    assert "tuned, epsilon 0.5" in (tmp_path / "out" / "report.html").read_text()


def test_lists_become_curves_and_seeds(file):
    text = """
    [runs.base]
    seed = [0, 1]
    decode = [{}, { decoder = "beam", beam-size = [2, 3] }]
    [runs.tuned]
    init = "base"
    seed = [0, 1]
    objective = ["scst", "range-median"]
    against = "base, beam, by beam size"
    """
    trials = StudyFile(file(text)).expand("data")
    assert [(t.labels.name, t.labels.curve) for t in trials[:2]] == [
        ("base", None),
        ("base, beam, beam size 2", "base, beam, by beam size"),
    ]
    assert [(t.labels.name, t.labels.start, t.stage.init.training.seed) for t in trials[6:]] == [
        (f"tuned, {name}", "base", seed) for seed in (0, 1) for name in ("scst", "range-median")
    ]
    others = StudyFile(file(text)).expand("other")
    assert not {t.key.new for t in trials} & {t.key.new for t in others}


@pytest.mark.parametrize(("most", "steps"), [(3, 3), (1000, 8)])
def test_max_steps_only_ever_shortens_a_run(file, most, steps):
    (trial,) = StudyFile(file("[runs.a]", shared="")).expand("data", most)
    assert trial.stage.training.total_steps(images=24) == steps


def test_an_old_key_changes_with_a_default_and_the_old_value_brings_it_back(file):
    def keys(text):
        trial = StudyFile(file(text)).expand("data")[-1]
        return trial.stage.key.old, trial.key.old

    released = ("c637efde2f", "1689f38eea")
    assert not set(keys(RUNS)) & set(released)
    assert keys(RUNS + 'ratio = "truncated"\nbaseline = "mean-zero"') == released


@pytest.mark.parametrize(("family", "done"), [("blip", True), ("llava", False)])
def test_an_old_result_is_void_if_its_model_now_sees_photos_otherwise(
    family, done, file, scenes, tmp_path
):
    model = tiny_pretrained.save(tmp_path / family, family)
    path = file(f"[runs.a]\nmodel = {json.dumps(str(model))}")
    (trial,) = StudyFile(path).expand(Dataset.open(scenes).fingerprint)
    (tmp_path / "out/results").mkdir(parents=True)
    for name in (".varicap-study", f"results/a-{trial.key.old}.json"):
        (tmp_path / "out" / name).touch()
    tasks = varicap.study(path, dataset=scenes, out=tmp_path / "out", plan=True)["tasks"]
    assert [task["done"] for task in tasks] == [done, done]


@pytest.mark.parametrize(
    ("option", "kept"),
    [("", 4), ("decode = {metrics = ['true_content']}", 2), ("reward = ['cider', 'truth=2']", 0)],
)
def test_a_new_judge_changes_the_keys_of_what_it_decides(file, monkeypatch, option, kept):
    def keys():
        trial = StudyFile(file(RUNS + option)).expand("data")[-1]
        return {*trial.stage.key, *trial.key}

    before = keys()
    monkeypatch.setitem(FITTED["judges"]["word-head"], "version", 0)
    assert len(keys() & before) == kept


def test_a_key_is_of_resolved_options_and_of_the_results_version(file, monkeypatch):
    def keys(text=RUNS):
        trial = StudyFile(file(text)).expand("data")[-1]
        return {*trial.stage.key, *trial.key}

    usual = keys()
    assert keys(RUNS + "samples = 5\ndecode = {decoder = 'sample', temperature = 1}") == usual
    assert not keys(RUNS + "samples = 6") & usual
    monkeypatch.setattr("varicap.studies.study_file.RESULTS_VERSION", 2)
    assert not keys() & usual


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no run"),
        ("[runs.a", "not valid"),
        ("[rnus.a]", "Did you mean 'runs'"),
        ("[runs]\na = 1", "in run 'a': Expected a table"),
        ("[runs.a]\nmodel = 'updwon'", "in run 'a': .*Did you mean 'updown'"),
        ("[runs.a]\nepsilon = 0.1", "applies only to the objective partial-off-policy"),
        ("[runs.a]\ndropout = []", "empty list"),
        ("[runs.a]\ninit = 'a'", "further up the file"),
        ("[runs.a]\n[runs.b]\ninit = 'a'\nwidth = 8", "takes its width from that run"),
        ("[runs.a]\nwidth = [8, 16]\n[runs.b]\ninit = 'a'", "must stand for one run"),
        ("[runs.a]\ndecode = {decoder = 'beam', temperature = 0.5}", "only to the decoder sample"),
        ("[runs.a]\ndecode = {metrics = ['cidre']}", "Did you mean 'cider'"),
        ("[runs.a]\ndecode = {metrics = ['self_cider'], n = 1}", "one caption has no diversity"),
        ("[runs.a]\ndecode = [{}, {}]", "Two systems are named 'a'"),
        ("[runs.a]\ndecode = []", "Nothing is evaluated"),
        ("[runs.a]\nagainst = 'b'", "against: 'b'"),
        ("[runs.a]\nfigures = 1", "figures must be text"),
    ],
)
def test_mistakes_are_found_before_any_work(text, cause, file, scenes, tmp_path):
    with pytest.raises(VaricapError, match=f"study.toml.*{cause}"):
        varicap.study(file(text), dataset=scenes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_misspelt_default_is_not_ignored(file):
    with pytest.raises(VaricapError, match=r"in \[train\]: .*Did you mean 'width'"):
        StudyFile(file(shared="[train]\nwdith = 8")).expand("data")


def test_a_study_keeps_out_of_other_files(file, scenes, tmp_path):
    with pytest.raises(VaricapError, match="is not a study"):
        varicap.study(file(), dataset=scenes, out=tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        *("flickr8k", "flickr8k-off-policy", "flickr8k-vat", "flickr8k-readings"),
        *("coco-partial-off-policy", "coco-vat"),
    ],
)
def test_the_shipped_studies_are_valid(name):
    trials = StudyFile(STUDIES / f"{name}.toml").expand("data")
    assert any(trial.labels.start for trial in trials)


def test_the_study_without_captions_has_three_seeds_of_each_reward_stage(monkeypatch):
    monkeypatch.syspath_prepend(STUDIES.parent / "examples")
    study = StudyFile(STUDIES / "uncaptioned.toml")
    with allowing(*study.named_code()):
        trials = study.expand("data", uncaptioned="most")
    seeds = Counter(trial.labels.name for trial in trials if trial.stage.init)
    assert [*seeds.values()] == [3] * 6


@pytest.mark.parametrize(
    "folder", sorted(path.parent for path in STUDIES.glob("*/study.json")), ids=lambda f: f.name
)
def test_the_shipped_results_are_those_of_their_study(folder):
    fingerprint = json.loads((folder / "study.json").read_text())["dataset_fingerprint"]
    trials = StudyFile(folder.with_suffix(".toml")).expand(fingerprint)
    stored = {path.stem.rpartition("-")[2] for path in folder.glob("results/*.json")}
    assert stored == {each.key.old if each.key.old in stored else each.key.new for each in trials}


@pytest.mark.parametrize(
    ("model", "earlier_defaults", "released_key"),
    [
        ("vat", "beam_latent_scale = 1.0", "a191130194"),
        ("places", "reads_earlier = false\nlatent_scale = 2.0", "10fa8c7422"),
        ("cvae", "", "c80e611182"),
        ("gmm-cvae", "", "e6ea0714f2"),
        ("adaatt", "", "31004d2bba"),
        ("aoa", "", "e638132560"),
        ("meshed-memory", "", "d5103470a9"),
    ],
)
def test_a_later_stage_keeps_its_old_key_while_its_init_does(
    model, earlier_defaults, released_key, tmp_path
):
    def key(options):
        first = f'[runs.first]\nmodel = "{model}"\n{options}\n'
        (tmp_path / "s.toml").write_text(first + '[runs.later]\ninit = "first"\nobjective = "xe"')
        return StudyFile(tmp_path / "s.toml").expand("data")[-1].stage.key.old

    assert key(earlier_defaults) == released_key != key(earlier_defaults + "\nwidth = 64")
