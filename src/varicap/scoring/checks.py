"""Warnings about captions that can be scored, but not with the meaning that the user expects."""

from collections import Counter
from collections.abc import Sequence

from varicap.core.errors import NotInstalledError, VaricapError, counted, list_ids, warn
from varicap.scoring import keys
from varicap.scoring.caption_sets import CaptionSets
from varicap.scoring.measures import Measures
from varicap.scoring.settings import Settings
from varicap.text.language import are_long, looks_english

_FOR_ENGLISH = "METEOR and SPICE are defined for English, and these captions do not look English."
_FOR_SENTENCES = (
    "CIDEr is made for single sentences. It gives next to nothing to a description whose length is "
    "15 words from its reference's."
)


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


def _unsuited(chosen: Sequence[str], measures: Measures) -> dict[str, str]:
    """Return the keys that mean little for such references, with the reasons."""
    if not (references := measures.references):
        return {}
    found: dict[str, str] = {}
    if (english := [k for k in chosen if keys.METRICS[k].english]) and not looks_english(
        references.texts
    ):
        found |= dict.fromkeys(english, _FOR_ENGLISH)
    if are_long(references.words[:1000]):
        found |= dict.fromkeys({"cider", f"{keys.ORACLE}cider"} & {*chosen}, _FOR_SENTENCES)
    return found


def suited(defaults: Sequence[str], measures: Measures) -> list[str]:
    """Return the default keys that suit the references. A warning says why others are left out."""
    unsuited = _unsuited(defaults, measures)
    for reason in dict.fromkeys(unsuited.values()):
        warn(f"{reason} So that is left out.", "to have it all the same, name it in {metrics}")
    return [key for key in defaults if key not in unsuited]


def are_alike(one: Measures, other: Measures) -> bool:
    """Whether as many captions were asked of two systems."""
    return bool(one.captions.sizes.max() == other.captions.sizes.max())


def comparable(chosen: Sequence[str], system: Measures, baseline: Measures) -> list[str]:
    """Return the keys in which a system can be compared with its baseline."""
    kept = [key for key in chosen if are_alike(system, baseline) or key not in keys.BY_SET_SIZE]
    if len(kept) < len(chosen):
        sizes = " and ".join(str(each.captions.sizes.max()) for each in (system, baseline))
        warn(f"The sets have {sizes} captions, so scores that depend on that are not compared.")
    return kept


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

    for reason in dict.fromkeys(_unsuited(kept, measures).values()):
        warn(f"{reason} Rely on the other scores.")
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
