"""What tells one job from another, so that only the same job continues."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from varicap.captioning.draft import Key
from varicap.files import digest_if_readable


class JobFingerprint(NamedTuple):
    """All that decides a job's captions, apart from the photos."""

    model: str
    model_digest: str
    settings: Mapping[str, object]
    digests: Mapping[Key, str] = {}  # of the samples whose keys aren't their paths

    def stamp(self, key: Key) -> str | None:
        """Of a photo's bytes and the model. A place in a list may hold another photo next time."""
        if isinstance(key, int):
            return None
        digest = self.digests.get(key) or digest_if_readable(Path(key))
        return digest and f"{digest}-{self.model_digest}"


def changed_settings(before: Mapping[str, object], now: Mapping[str, object]) -> str:
    changed = (name for name in {**before, **now} if before.get(name) != now.get(name))
    return "; ".join(f"{n} was {json.dumps(before.get(n), ensure_ascii=False)}" for n in changed)
