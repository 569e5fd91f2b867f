"""The pretrained models that caption when none is named."""

DEFAULT_MODEL = "Salesforce/blip-image-captioning-large"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def default_model(prompt: str | None) -> str:
    """The best captioner doesn't follow instructions."""
    return DEFAULT_MODEL if prompt is None else SMALL_MODEL
