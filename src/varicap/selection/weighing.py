"""From samples to a pool of candidates that are ready to choose among."""

from collections.abc import Sequence

from varicap.metrics.frequencies import DocumentFrequencies
from varicap.metrics.ngrams import Floats
from varicap.selection.defaults import COVERAGE, FLUENCY
from varicap.selection.estimates import Coverage, expected_cider, expected_content, fluencies
from varicap.selection.pool import Pool
from varicap.text.caption import Caption


def weighed(
    candidates: Sequence[Caption],
    stand_ins: Sequence[Caption],
    frequencies: DocumentFrequencies,
    *,
    coverage: float = COVERAGE,
    fluency: float = FLUENCY,
    among_them: bool = True,
    bonuses: Floats | float = 0.0,
) -> Pool:
    """`among_them` says that the candidates were taken from the stand-ins."""
    estimates = expected_cider(candidates, stand_ins, frequencies, among_them=among_them)
    estimates += fluency * fluencies(candidates) + bonuses
    covered = None
    if coverage:
        names, weights, words = expected_content(candidates, stand_ins)
        covered = Coverage(names, coverage * weights, words)
    return Pool(candidates, estimates, frequencies, covered)
