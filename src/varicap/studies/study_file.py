"""A study's TOML file, expanded into its runs and evaluations. See docs/reference/studies.md."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from varicap.commands.evaluate import EvaluationSettings
from varicap.core import migrate
from varicap.core.errors import VaricapError, unknown
from varicap.core.fitted import FITTED
from varicap.core.options import Options, check, lookup, read_toml
from varicap.models.runs.run import training_temperature
from varicap.models.table import MODELS, find_model, pretrained_name
from varicap.pipeline.presets import PSEUDO_REFERENCES_RECIPE
from varicap.scoring.keys import JUDGED, parse
from varicap.studies.measure import DECODER_OPTIONS, split_options
from varicap.studies.reporting.results import PEOPLE, Labels
from varicap.training.objectives.table import find_objective
from varicap.training.options import TrainingOptions
from varicap.training.plan import OPTION_OWNERS, choose_options, usable_options, usual_model
from varicap.training.rewards.options import RewardOptions

TomlTable = dict[str, Any]

_SECTIONS = ("title", "people", "dataset", "train", "fine_tune", "evaluate", "runs")
_LABELS = ("figures", "against")
_TRAIN_OPTIONS = {"model", "objective", *TrainingOptions.names()}.union(
    *(each.names() for each in OPTION_OWNERS.values())
)
_SETTINGS = {"init", *_TRAIN_OPTIONS, *EvaluationSettings.names(), *DECODER_OPTIONS}
# Raise this when the same options come to give other weights or scores, so that none is reused.
RESULTS_VERSION = 1


def as_toml_key(name: str, value: str) -> str | None:
    """Return how messages spell an option of the file."""
    if name not in _SETTINGS:
        return None
    return (
        f'{name} = "{value}"' if value.islower() else f"{name} = {value.lower()}" if value else name
    )


class Key(NamedTuple):
    """A hash of all that decides a task's outcome, and the one that earlier releases gave it."""

    new: str
    old: str


@dataclass(frozen=True)
class Stage:
    """One call of `train`. Equal keys give equal weights."""

    name: str
    key: Key
    last_key: Key  # of its last checkpoint, which doesn't depend on how the best is chosen
    model: str
    model_options: Options
    temperature: float
    options: TomlTable
    training: TrainingOptions
    init: "Stage | None"


@dataclass(frozen=True)
class Trial:
    """One call of `evaluate`, and how the report shows it."""

    labels: Labels
    key: Key
    stage: Stage
    options: TomlTable
    decoding: str  # equal for trials that decode in the same way


@dataclass
class StudyFile:
    path: Path
    title: str = ""
    people: str = PEOPLE  # what the report calls the references
    dataset: Path | None = None
    _table: TomlTable = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._table = read_toml(self.path)
        with self._at("the top level"):
            self._table = _keys(self._table)
            for key in self._table:
                lookup("key", key, dict.fromkeys(_SECTIONS))
            self.title = check("title", self._table.get("title", self.path.stem), str)
            self.people = check("people", self._table.get("people", PEOPLE), str)
            if "dataset" in self._table:
                self.dataset = self.path.parent / check("dataset", self._table["dataset"], str)
            if not self._section("runs"):
                raise VaricapError("There is no run. Add a table such as [runs.transformer].")

    def named_code(self) -> list[object]:
        """Return the file's models, objectives and rewards, which the user has chosen to run."""
        tables = [
            self._table.get("train"),
            self._table.get("fine_tune"),
            *self._section("runs").values(),
        ]
        keys = ("model", "objective", "reward")
        return [table.get(key) for table in tables if isinstance(table, dict) for key in keys]

    def expand(
        self,
        fingerprint: str,
        max_steps: int | None = None,
        *,
        short_english: bool = True,
        uncaptioned: Literal["none", "some", "most"] = "none",
    ) -> list[Trial]:
        """Every evaluation, checked, in the order of the file."""
        old = migrate.old_data_key(fingerprint, RESULTS_VERSION, short_english=short_english)
        data = Key(_key(RESULTS_VERSION, fingerprint), old)
        if uncaptioned != "none":
            data = Key(_key(data.new, PSEUDO_REFERENCES_RECIPE), "")
        on_pseudo = uncaptioned == "most"
        shared = {name: self._defaults(name) for name in ("train", "fine_tune", "evaluate")}
        stages: dict[str, list[Stage]] = {}
        trials: list[Trial] = []
        for name, table in self._section("runs").items():
            with self._at(f"run {name!r}"):
                own = _keys(table)
                labels = {key: own.pop(key) for key in _LABELS if key in own}
                decodings, init = own.pop("decode", [{}]), own.pop("init", None)
                defaults = shared["train" if init is None else "fine_tune"]
                made = []
                for swept, options in _sweep(own, {"seed": defaults.get("seed", 0)}):
                    parent = None if init is None else _parent(init, stages, options["seed"])
                    title = _join(name, *_words(swept))
                    stage = _stage(title, defaults, options, parent, data, max_steps, on_pseudo)
                    made.append(stage)
                    curve = _curve(name, swept)
                    for entry in decodings if isinstance(decodings, list) else [decodings]:
                        trials += _trials(stage, curve, shared["evaluate"], labels | _keys(entry))
                stages[name] = made
        with self._at("its runs"):
            return _linked(trials)

    def _section(self, name: str) -> TomlTable:
        section = self._table.get(name, {})
        if not isinstance(section, dict):
            raise VaricapError(f"{name} must be a table, [{name}].")
        return section

    def _defaults(self, name: str) -> TomlTable:
        with self._at(f"[{name}]"):
            table = _keys(self._section(name))
            valid = (
                {*EvaluationSettings.names(), *DECODER_OPTIONS}
                if name == "evaluate"
                else _TRAIN_OPTIONS
            )
            for key, value in table.items():
                lookup("option", key, dict.fromkeys(sorted(valid)))
                if isinstance(value, list) and key not in ("seed", "metrics", "reward"):
                    raise VaricapError(f"{key} is a list. Sweep it in a run's own table.")
            return table

    @contextmanager
    def _at(self, place: str) -> Iterator[None]:
        try:
            yield
        except VaricapError as error:
            raise VaricapError(f"{self.path}, in {place}: {error}") from error


def _keys(table: object) -> TomlTable:
    if not isinstance(table, dict):
        raise VaricapError(f"Expected a table of options, but found {table!r}.")
    return {key.replace("-", "_"): value for key, value in table.items()}


def _sweep(table: TomlTable, defaults: TomlTable) -> Iterator[tuple[TomlTable, TomlTable]]:
    """Each combination of the values in lists: those that name it, and all its options."""
    table = defaults | table
    lists = {
        k: v for k, v in table.items() if isinstance(v, list) and k not in ("metrics", "reward")
    }
    for key, values in lists.items():
        if not values:
            raise VaricapError(f"{key} is an empty list.")
    for combination in itertools.product(*lists.values()):
        chosen = dict(zip(lists, combination, strict=True))
        yield {k: v for k, v in chosen.items() if k != "seed"}, table | chosen


def _words(options: TomlTable) -> list[str]:
    return [
        str(value)
        if key in ("model", "objective", "decoder")
        else f"{key.replace('_', ' ')} {value}"
        for key, value in options.items()
    ]


def _curve(name: str, swept: TomlTable) -> str | None:
    """Return the name of a system's curve. It has one if the last swept option is a number."""
    key, value = next(reversed(swept.items()), ("", None))
    if type(value) not in (int, float):
        return None
    others = {other: each for other, each in swept.items() if other != key}
    return _join(name, *_words(others), f"by {key.replace('_', ' ')}")


def _join(*parts: str) -> str:
    return ", ".join(parts)


def _parent(name: object, earlier: Mapping[str, list[Stage]], seed: int) -> Stage:
    if not isinstance(name, str) or name not in earlier:
        raise VaricapError(f"init must name a run further up the file, and {name!r} is none.")
    fitting = [
        each for each in earlier[name] if len(earlier[name]) == 1 or each.training.seed == seed
    ]
    if len(fitting) != 1:
        raise VaricapError(
            f"init must stand for one run, but {name!r} has {len(fitting)} with seed {seed}."
        )
    return fitting[0]


def _stage(
    name: str,
    defaults: TomlTable,
    own: TomlTable,
    init: Stage | None,
    data: Key,
    max_steps: int | None,
    on_pseudo_references: bool,
) -> Stage:
    given, usual = defaults | own, usual_model(on_pseudo_references=on_pseudo_references)
    choose = partial(choose_options, on_pseudo_references=on_pseudo_references)
    model = given.get("model", usual) if init is None else init.model
    if isinstance(model, str) and model not in MODELS:
        model = pretrained_name(model) or model
    objective = given.get("objective", "partial-off-policy" if init else "xe")
    usable = set(usable_options(model, objective))
    if init:
        fixed = {"model", *find_model(model).options_type.names()}
        usable -= fixed
        if changed := fixed & set(own):
            raise VaricapError(f"A run with init takes its {min(changed)} from that run.")
    if {"epochs", "max_steps"} & set(own):  # a run's own length replaces the shared one
        usable -= {"epochs", "max_steps"}
    given = {key: value for key, value in defaults.items() if key in usable} | own
    given |= {"model": model, "objective": objective}
    chosen = choose(given, model, objective)
    if max_steps:
        whole = chosen[-1]
        most = max_steps if whole.max_steps is None else whole.max_steps
        given |= {"epochs": whole.epochs, "max_steps": min(most, max_steps)}
        chosen = choose(given, model, objective)
    model_options, objective_options, training = chosen
    model_options = init.model_options if init else model_options
    start = init.key if init else data
    if isinstance(objective_options, RewardOptions) and objective_options.needs_judge:
        start = _with_judge(start)
    keeps_last = find_objective(objective).keeps_last(objective_options)
    last = _key(start.new, model, objective, *map(asdict, (model_options, *chosen[1:])))
    old, old_last = migrate.old_stage_keys(
        start.old,
        (model, None if init else model_options),
        (objective, objective_options),
        training,
        keeps_last=keeps_last,
    )
    keys = Key(_key(last, "keeps last") if keeps_last else last, old), Key(last, old_last)
    temperature = training_temperature(asdict(objective_options))
    return Stage(name, *keys, model, model_options, temperature, given, training, init)


def _trials(
    stage: Stage, curve: str | None, defaults: TomlTable, entry: TomlTable
) -> Iterator[Trial]:
    figures, against = (_names(key, entry.pop(key, [])) for key in _LABELS)
    quiet = ("protocol", "metrics", "seed", "name")
    fixed = _words({k: v for k, v in entry.items() if k not in quiet and not isinstance(v, list)})
    name = check("name", entry.pop("name", _join(stage.name, *fixed)), str)
    if curve:
        curve = _join(curve, *fixed)
    for swept, own in _sweep(entry, {"seed": defaults.get("seed", 0)}):
        settings, decoder = split_options(
            own, defaults, find_model(stage.model), stage.model_options, stage.temperature
        )
        weights = stage.last_key if settings.checkpoint == "last" else stage.key
        if settings.metrics and not {*parse(settings.metrics)}.isdisjoint(JUDGED):
            weights = _with_judge(weights)
        old = migrate.old_result_key(weights.old, settings, (str(settings.decoder), decoder))
        yield Trial(
            Labels(
                name=_join(name, *_words(swept)),
                curve=_curve(name, swept) or curve,
                figures=figures,
                against=against,
            ),
            Key(_key(weights.new, asdict(settings), asdict(decoder)), old),
            stage,
            asdict(settings) | asdict(decoder),
            _key(
                settings.decoder, settings.n, asdict(decoder), settings.split, settings.max_images
            ),
        )


def _with_judge(key: Key) -> Key:
    """Tie a key to the default judge's version."""
    return Key(*(_key(each, FITTED["judges"]["word-head"]["version"]) for each in key))


def _names(key: str, value: object) -> list[str]:
    return [check(key, each, str) for each in (value if isinstance(value, list) else [value])]


def _linked(trials: list[Trial]) -> list[Trial]:
    """Check the names, and give each fine-tuned system the one that it started as."""
    if not trials:
        raise VaricapError("Nothing is evaluated: every decode is an empty list.")
    names = {name for each in trials for name in (each.labels.name, each.labels.curve) if name}
    seen = set()
    for trial in trials:
        name, init = trial.labels.name, trial.stage.init
        if (identity := (name, trial.stage.training.seed, trial.options["seed"])) in seen:
            raise VaricapError(f"Two systems are named {name!r}. Give one another name.")
        seen.add(identity)
        for other in trial.labels.against:
            if other not in names:
                raise unknown("system or curve in against:", other, sorted(names))
        starts = (
            each.labels.name
            for each in trials
            if init and (each.stage.key, each.decoding) == (init.key, trial.decoding)
        )
        trial.labels.start = next(starts, None)
    return trials


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]
