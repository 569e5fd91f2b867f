"""The model that a new run starts with: a new one, or an earlier run's with any new words."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from varicap.core.devices import placing, seeded
from varicap.core.errors import counted, list_ids, warn
from varicap.core.progress import say
from varicap.datasets.dataset import Dataset
from varicap.models.captioner import Captioner
from varicap.models.runs.run import Run
from varicap.models.table import find_model, profile_of
from varicap.text.tokenizer import tokenize
from varicap.text.vocabulary import Vocabulary, choose_min_count
from varicap.training.objectives.table import find_objective
from varicap.training.targets import Targets

_RARE_WORDS = 8
_OWN_SHARE = 0.1  # of a new word's random weights, which set it apart from the other new words


def first_model(
    run: Run, data: Dataset, targets: Targets, start: Run | None, device: torch.device
) -> Captioner:
    words = _words_to_learn(data, targets)
    if start:
        return _continued(run, start, words, device)
    data = copy.copy(data)
    data.vocabulary = Vocabulary(words, data.tokenizer)
    with seeded(run.training["seed"]), placing(device, run.precision_of_weights):
        model = find_model(run.blueprint.name).create(run.blueprint, data)
    if profile_of(type(model)).starts_random and find_objective(run.objective).stage == "reward":
        warn(f"{run.objective} learns little from random weights.", "start it with {init:RUN}")
    return model.to(device)


def _words_to_learn(data: Dataset, targets: Targets) -> list[str]:
    wanted = [tokenize(text, data.tokenizer) for texts in targets.values() for text in texts]
    own = Vocabulary.build(wanted, choose_min_count(wanted)).words
    return list(dict.fromkeys([*data.vocabulary.words, *own]))


def _continued(run: Run, start: Run, words: list[str], device: torch.device) -> Captioner:
    earlier = start.load_model("best", device, run.precision_of_weights)[0]
    if not isinstance(known := earlier.vocabulary, Vocabulary):  # subwords spell any word
        return earlier
    vocabulary = Vocabulary(list(dict.fromkeys([*known.words, *words])), run.blueprint.tokenizer)
    if new := vocabulary.words[len(known.words) :]:
        say(f"The vocabulary gains {counted(len(new), 'word')}: {list_ids(new)}.")
    elif start.blueprint.name == run.blueprint.name:
        return earlier
    build: Callable[..., Captioner] = find_model(run.blueprint.name)
    with seeded(run.training["seed"]):
        model = build(run.blueprint.options, run.blueprint.features, vocabulary).to(device)
    fresh = model.state_dict()
    weights = {name: _grown(old, fresh[name]) for name, old in earlier.state_dict().items()}
    model.load_state_dict(weights, strict=False)
    return model


def _grown(old: Tensor, fresh: Tensor) -> Tensor:
    """Add rows for new words, near the rarest old ones (the last), so they are seldom written."""
    for axis, (had, has) in enumerate(zip(old.shape, fresh.shape, strict=True)):
        if had != has:
            rare = old.split(max(1, had - _RARE_WORDS), axis)[-1].double().mean(axis, keepdim=True)
            added = rare + _OWN_SHARE * fresh.narrow(axis, had, has - had)
            return torch.cat([old, added.to(old.dtype)], axis)
    return old
