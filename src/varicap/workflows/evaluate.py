"""`varicap evaluate`."""

from varicap.inference.evaluation import EvaluateOptions, EvaluateResult, evaluate_split
from varicap.options import takes_more_than


@takes_more_than(EvaluateOptions)
def evaluate(options: EvaluateOptions, **decoder_options: object) -> EvaluateResult:
    """Caption a split with a run or a pretrained model, and score it as `varicap.score` does.

    Plain keys describe the decoder's `n` captions, as in Shi et al. With `protocol="both"`, the
    protocol of Yang et al. is added: `single_` keys for the accuracy of one beam-search caption,
    and `diverse_beam_` keys for the diversity of five from diverse beam search. Any other keyword,
    such as `temperature`, is an option of the decoder.
    """
    return evaluate_split(options, decoder_options).result
