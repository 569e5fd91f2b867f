"""The settings that every way of selecting shares. Quick to import, for the sake of `--help`."""

DIVERSITY, COVERAGE, FLUENCY = 0.4, 1.0, 0.3
DIVERSITY_HELP = (
    "From 0, the most accurate distinct captions, to 1; or human, as varied as people's."
)
COVERAGE_HELP = "Weight of naming many of the things that the pool names."
IMAGE_TEXT_WEIGHT = 3.0  # on a score from 0 to 1, beside estimates from 0 to 10
