"""The kinds of model that `varicap.load` opens. The first that suits the options is taken."""

from varicap.writers.local import LocalWriter
from varicap.writers.model import ModelWriter
from varicap.writers.options import LoadOptions
from varicap.writers.server import ServerWriter

WRITERS: list[type[ModelWriter]] = [ServerWriter, LocalWriter]


def load_writer(options: LoadOptions) -> ModelWriter:
    return next(each for each in WRITERS if each.suits(options))(options)
