"""`varicap caption`."""

from varicap.data.image_text import ImageText
from varicap.devices import choose_device
from varicap.errors import VaricapError
from varicap.inference.hub_model import open_model
from varicap.inference.loaded_model import LoadedModel
from varicap.inference.local_model import LocalModel
from varicap.inference.options import LoadOptions
from varicap.inference.photo_fit import PhotoFit
from varicap.models.defaults import default_model
from varicap.options import takes
from varicap.plugins import allowing


@takes(LoadOptions)
def load(options: LoadOptions) -> LoadedModel:
    """Open a run, a pretrained model or a model on a server for captioning."""
    if options.image_text_model is not None and not options.image_text:
        raise VaricapError("--image-text-model is for --image-text. Pass that too.")
    if options.server is not None:
        from varicap.inference.served_model import ServedModel  # openai is slow to import

        if options.model is None:
            raise VaricapError("Name one of the server's models with --model.")
        return ServedModel(
            str(options.server),
            str(options.model),
            options.prompt,
            options.concurrency,
            _fit(options),
        )
    model = default_model(options.prompt) if options.model is None else options.model
    with allowing(options.allow_class):
        source, device = open_model(model, options.prompt), choose_device(options.device)
        return LocalModel(source, options.checkpoint, device, options.precision, _fit(options))


def _fit(options: LoadOptions) -> PhotoFit | None:
    if not options.image_text:
        return None
    return PhotoFit(ImageText(options.image_text_model, choose_device(options.device)))
