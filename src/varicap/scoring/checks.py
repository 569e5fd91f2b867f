"""Warnings about captions that can be scored, but not with the meaning that the user expects."""

from collections import Counter
from collections.abc import Sequence

from varicap.core.errors import NotInstalledError, VaricapError, counted, list_ids, warn
from varicap.scoring import keys
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.measures import Measures
from varicap.scoring.settings import Settings
from varicap.text.language import are_long, looks_english


def check_tokens(captions: CaptionSets, ids: Sequence[str], role: str) -> None:
    if empty := [image for image, texts in zip(ids, captions.sets, strict=True) if not all(texts)]:
        warn(f"Some {role} have no words, and are scored as empty. See images {list_ids(empty)}.")


def check_copies(candidates: CaptionSets, references: CaptionSets, source: str) -> None:
    """Check whether most images' candidates copy a reference, as a good model's seldom do."""
    copies = Counter(
        slot
        for own, others in zip(candidates.sets, references.sets, strict=True)
        for slot, text in enumerate(own)
        if text in others
    )
    if 2 * (most := max(copies.values(), default=0)) >= len(candidates.sets):
        warn(
            f"For {most:,} of {counted(len(candidates.sets), 'image')}, a caption in {source} is a "
            "copy of a reference, which inflates the scores.",
            "check that the right captions were read",
            "choose them with {caption_column} and {reference_column}",
        )


def _check_english(captions: CaptionSets) -> None:
    if not looks_english(captions.texts):
        warn(
            "METEOR and SPICE are defined for English, and these captions do not look English. "
            "Rely on the other scores."
        )


def one_image() -> VaricapError:
    return VaricapError(
        "CIDEr and self-CIDEr weigh an n-gram by its rarity among the images, and there is only "
        "one image.",
        "score more images",
        "name a larger {corpus}",
    )


def computable(chosen: Sequence[str], measures: Measures, settings: Settings) -> list[str]:
    """The chosen keys that can be scored. A warning gives the reason for leaving out the others."""
    captions = measures.captions
    obstacles = {key: why for key in chosen if (why := _obstacle(key, captions, settings))}
    kept = [key for key in chosen if key not in obstacles]
    reasons = dict.fromkeys(obstacles.values())
    if not kept:
        raise VaricapError(" ".join(reasons))
    for reason in reasons:
        warn(f"{reason} The other scores are unaffected.")

    if measures.references and any(keys.METRICS[key].english for key in kept):
        _check_english(measures.references)
    if measures.references and "cider" in kept and are_long(measures.references.words[:1000]):
        warn(
            "CIDEr is made for single sentences. It gives next to nothing to a description whose "
            "length is 15 words from its reference's. Rely on the other scores."
        )
    single = int((captions.sizes == 1).sum())
    if single and "self_cider" in kept:
        warn(f"Self-CIDEr is 0 for {counted(single, 'image')} with one caption, and no diversity.")
    elif not (captions.several or measures.references or {"image_text", *keys.JUDGED} & {*kept}):
        warn("Accuracy needs references, and diversity needs several captions per image.")
    return kept


def _obstacle(key: str, captions: CaptionSets, settings: Settings) -> str | None:
    if key in keys.MBLEU and not captions.several:
        return "mBLEU needs two or more captions for an image."
    try:
        match keys.METRICS[key].uses:
            case "frequencies" if settings.corpus_images(len(captions.sets)) == 1:
                return str(one_image())
            case "meteor":
                _ = settings.meteor
            case "spice" | "spice_approx":
                settings.spice(key)
            case "embeddings":
                _ = settings.sentence_encoder
    except NotInstalledError as error:
        return str(error)
    return None
