"""The objectives, by the names that `--objective` takes."""

from varicap.core.options import lookup
from varicap.core.plugins import imported_class, is_plugin
from varicap.training.objectives.adversarial import Adversarial
from varicap.training.objectives.b_scst import BayesianSelfCritical
from varicap.training.objectives.diverse_set import DiverseSet
from varicap.training.objectives.objective import Objective
from varicap.training.objectives.on_policy import MeanBaseline, RangeMedian, SelfCritical
from varicap.training.objectives.partial_off_policy import PartialOffPolicy
from varicap.training.objectives.xe import CrossEntropy
from varicap.training.objectives.xe_rl import Mixed

OBJECTIVES: dict[str, type[Objective]] = {
    "xe": CrossEntropy,
    "scst": SelfCritical,
    "mean-baseline": MeanBaseline,
    "range-median": RangeMedian,
    "b-scst": BayesianSelfCritical,
    "xe-rl": Mixed,
    "partial-off-policy": PartialOffPolicy,
    "diverse-set": DiverseSet,
    "adversarial": Adversarial,
}


def find_objective(name: str) -> type[Objective]:
    if is_plugin(name):
        return imported_class(name, Objective)  # type: ignore[type-abstract]
    return lookup("objective", name, OBJECTIVES)
