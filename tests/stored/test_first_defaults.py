"""Study keys, and the options that an older run lacks, rest on each option's first default."""

import json
from pathlib import Path

from varicap.commands.evaluate import EvaluationSettings
from varicap.core import migrate
from varicap.models.decoding.table import DECODERS
from varicap.models.runs.run import Run
from varicap.models.table import MODELS, PRETRAINED_OPTIONS
from varicap.training.objectives.table import OBJECTIVES
from varicap.training.options import TrainingOptions
from varicap.training.plan import stored_options

HERE = Path(__file__).parent
OWNERS = {name: each.options_type for name, each in (MODELS | OBJECTIVES).items()} | DECODERS
OWNERS |= {
    "pretrained": PRETRAINED_OPTIONS,
    "training": TrainingOptions,
    "evaluate": EvaluationSettings,
}


def first_defaults():
    return json.loads(
        json.dumps({name: migrate.first_defaults(name, each) for name, each in OWNERS.items()})
    )


def test_no_first_default_changes():
    """To change a default, put the old one in migrate.py. Only new options join the record."""
    assert first_defaults() == json.loads((HERE / "first-defaults.json").read_text())


def test_a_stored_run_keeps_what_it_had_and_what_was_implied():
    off_policy, _ = stored_options(Run.open(HERE / "v1/interrupted"))
    assert (off_policy.ratio, off_policy.baseline) == ("truncated", "mean-zero")
    (mixture,), (adversary,) = (
        HERE.glob(f"v1/study/runs/{name}-*") for name in ("scratch-gmm-cvae", "tuned")
    )
    options = Run.open(mixture).blueprint.options
    assert (options.beta, options.latent_scale) == (1, 1)
    assert Run.open(HERE / "v1/vat").blueprint.options.beam_latent_scale == 1
    assert stored_options(Run.open(adversary))[0].logit_scale == 1
