"""The line that names all that a result's scores depend on."""

import hashlib
import json
from collections.abc import Iterable, Mapping


def signature_of(parts: Mapping[str, object]) -> str:
    return "|".join(f"{name}:{value}" for name, value in parts.items())


def part_of(signature: str, name: str) -> str | None:
    return dict(each.partition(":")[::2] for each in signature.split("|")).get(name)


def digest(items: Iterable[object]) -> str:
    """Of a collection of JSON values, whatever their order."""
    return hashlib.sha256("\n".join(sorted(map(json.dumps, items))).encode()).hexdigest()[:8]


def references_digest(sets: Iterable[Iterable[str]]) -> str:
    """Of the scored images' references, whatever the images are called."""
    return digest(sorted(" ".join(caption.split()) for caption in each) for each in sets)
