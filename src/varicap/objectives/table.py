"""The objectives, by the names that `--objective` takes."""

from varicap.objectives.adversarial import Adversarial
from varicap.objectives.b_scst import BayesianSelfCritical
from varicap.objectives.diverse_set import DiverseSet
from varicap.objectives.objective import Objective
from varicap.objectives.on_policy import MeanBaseline, RangeMedian, SelfCritical
from varicap.objectives.partial_off_policy import PartialOffPolicy
from varicap.objectives.xe import CrossEntropy
from varicap.objectives.xe_rl import Mixed
from varicap.options import lookup
from varicap.plugins import imported_class, is_plugin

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
