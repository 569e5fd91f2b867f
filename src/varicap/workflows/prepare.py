"""`varicap prepare`."""

from varicap.data.prepare.options import PrepareOptions, PrepareResult
from varicap.options import takes


@takes(PrepareOptions)
def prepare(options: PrepareOptions) -> PrepareResult:
    """Turn captions and photos, ready-made features or both into a dataset, and summarise it.

    Everything is checked before anything is written. After an interruption, the same call
    continues the encoding.
    """
    from varicap.data.prepare.job import prepare_dataset  # `--help` needn't wait for NumPy

    return prepare_dataset(options)
