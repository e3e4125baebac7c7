"""The `workload` section."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from perfsweep.sweep.values import Line, Listed, Mistake, Params, Section, SlurmOptions

#: The ref that stands for a repository on this machine as it is now.
WORKING_TREE = "working-tree"
_OF_A_SCRIPT = ("script", "file", "args", "configs", "dir", "log")


@lru_cache(maxsize=8)
def _variables_in(script: str) -> set[str]:
    names = set(re.findall(r"\$\{?(\w+)", script))
    return names | {"REF"} if names & {"PERFSWEEP_SOURCE_DIR", "PERFSWEEP_COMMIT"} else names


class Prepare(Section):
    script: str
    where: Literal["login", "job"] = "login"
    slurm: SlurmOptions = {}

    @property
    def reads(self) -> set[str]:
        """The variables that the script names."""
        return _variables_in(self.script)

    @model_validator(mode="before")
    @classmethod
    def _script_alone(cls, data: Any) -> Any:
        return {"script": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _options_need_a_job(self) -> Self:
        if self.slurm and self.where != "job":
            raise Mistake("these options are for a job. Add `where: job`", "slurm")
        return self


class Header(BaseModel, frozen=True):
    """What the top of the script said when the sweep was loaded. It is stored, so a run keeps its allocation."""

    #: The words of its #! line.
    interpreter: list[str] = ["bash"]
    #: sbatch's options by their long names: those that the jobs get, and those that perfsweep keeps to itself.
    options: dict[str, str] = {}
    set_aside: dict[str, str] = {}


class GivenPins(Section):
    """Those of an earlier run, to be used in place of resolving each ref and running `prepare`."""

    #: By ref.
    commits: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]] = {}
    #: By cluster, and then by the parameters that `prepare` read: what it printed.
    prepared: dict[str, dict[str, Params]] = {}


class Workload(Section):
    launcher: Literal["script", "megatron-bridge", "llmb"] = "script"
    #: Once the sweep is loaded, it also has the text of `file`.
    script: str | None = None
    file: Line | None = None
    args: Annotated[list[str], Listed] = []
    configs: Annotated[list[Line], Listed, Field(max_length=16)] = []
    dir: Line | None = None
    log: Line | None = None
    image: Line | None = None
    mounts: Annotated[list[Line], Listed] = []
    repo: Line | None = None
    prepare: Prepare | None = None
    pins: GivenPins = GivenPins()
    #: The folder on this machine from which `file`, `configs` and a local `repo` are named.
    relative_to: Line | None = None
    #: Of `file` and each config, by its path. Loading reads those that are not here.
    texts: dict[str, str] = {}
    header: SkipJsonSchema[Header] = Header()

    @property
    def submits_itself(self) -> bool:
        """Whether a tool calls sbatch, and perfsweep adopts its job."""
        return self.launcher != "script"

    @property
    def has_local_repo(self) -> bool:
        return bool(self.repo and self.relative_to and is_local(self.repo))

    @property
    def prepare_reads(self) -> set[str]:
        """The variables that `prepare` names."""
        return self.prepare.reads if self.prepare else set()

    @field_validator("dir")
    @classmethod
    def _anchored(cls, folder: str | None) -> str | None:
        if folder and not folder.startswith(("/", "~/")):
            raise ValueError(
                "write a full path on the cluster, starting with / or ~/ (variables are not expanded). "
                "For a folder on this machine, write `repo: .`"
            )
        return folder

    @model_validator(mode="after")
    def _script_or_tool(self) -> Self:
        if self.submits_itself and (given := [key for key in _OF_A_SCRIPT if getattr(self, key)]):
            raise Mistake(f"the {self.launcher} launcher runs no script. Remove one of the two", given[0])
        if not self.submits_itself and not (self.script or self.file):
            raise Mistake(
                "`script` is missing. Add it, name your batch script as `file`, or choose a `launcher`: "
                "megatron-bridge or llmb"
            )
        return self


def is_local(repo: str) -> bool:
    """A relative path. git takes a colon before any slash for a URL, and a full path is one on the cluster."""
    return not re.match(r"[/~]|[^/]*:", repo)
