"""Short names for data, by which a signature tells one set from another."""

import hashlib
import json
from collections.abc import Iterable


def digest(items: Iterable[object]) -> str:
    """Return a digest of a collection of JSON values, whatever their order."""
    return hashlib.sha256("\n".join(sorted(map(json.dumps, items))).encode()).hexdigest()[:8]


def references_digest(sets: Iterable[Iterable[str]]) -> str:
    """Return a digest of the scored images' references, whatever the images are called."""
    return digest(sorted(" ".join(caption.split()) for caption in each) for each in sets)
