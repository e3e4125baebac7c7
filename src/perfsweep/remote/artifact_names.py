"""Artifacts' names without the secrets that a workload has put in them."""

import re
from dataclasses import replace
from typing import Any

from perfsweep.remote.artifacts import Artifacts
from perfsweep.remote.secrets import Redactor


class ArtifactNames:
    """No two paths get the same name."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._given: dict[str, str] = {}

    def of(self, path: str) -> str:
        if path not in self._given:
            blotted = self._redactor(path.encode(errors="surrogateescape")).decode(errors="surrogateescape")
            mark = rf"secret-\1-{len(self._given) + 1}"
            self._given[path] = path if blotted == path else re.sub(r"\[secret (\w+)\]", mark, blotted)
        return self._given[path]

    def renamed(self, artifacts: Artifacts) -> Artifacts:
        files = {field: own for field, own in vars(artifacts).items() if isinstance(own, dict)}
        changed: dict[str, Any] = {field: {self.of(path): own[path] for path in own} for field, own in files.items()}
        return replace(artifacts, **changed)
