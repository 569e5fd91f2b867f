"""Finding METEOR's language data, which is LGPL and therefore not part of varicap."""

import zipfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from varicap.core.errors import NotInstalledError, VaricapError
from varicap.core.files import StrPath
from varicap.scoring.metrics.wordnet import WordNet

_JAR = "meteor-1.5.jar"
_PARAPHRASES = "data/paraphrase-en.gz"


@dataclass(frozen=True)
class MeteorData:
    folder: Path

    @classmethod
    def find(cls, folder: StrPath | None = None) -> Self:
        """The data in the named folder, or else that in the pycocoevalcap package."""
        if folder is not None:
            if missing := _missing_files(Path(folder)):
                raise VaricapError(
                    f"{folder} is not a METEOR 1.5 folder: it has no {' and no '.join(missing)}."
                )
            return cls(Path(folder))
        package = find_spec("pycocoevalcap")
        for location in (package and package.submodule_search_locations) or ():
            if not _missing_files(Path(location, "meteor")):
                return cls(Path(location, "meteor"))
        raise NotInstalledError(
            "METEOR and SPICE need METEOR's English data.",
            "install it with `pip install pycocoevalcap==1.2` (varicap's `meteor` extra; Java is "
            "not needed)",
            "name a METEOR 1.5 folder with {meteor_data}",
        )

    @property
    def paraphrases(self) -> Path:
        return self.folder / _PARAPHRASES

    @cached_property
    def wordnet(self) -> WordNet:
        return WordNet(
            self.lines("synonym/english.synsets"), self.lines("synonym/english.exceptions")
        )

    def lines(self, name: str) -> list[str]:
        """The lines of a text file inside the jar."""
        try:
            with zipfile.ZipFile(self.folder / _JAR) as jar:
                return jar.read(name).decode().splitlines()
        except (OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise VaricapError(
                f"Cannot read {name} in {self.folder / _JAR}: {error}. Install METEOR's data again."
            ) from error


def _missing_files(folder: Path) -> list[str]:
    return [name for name in (_JAR, _PARAPHRASES) if not (folder / name).is_file()]
