"""The one way to the container tools. A tool is a file NAME.sh here, whose function `with_NAME` starts the image."""

import re
import shlex
from collections.abc import Sequence
from importlib import resources

from perfsweep.sweep.cluster import Containers

#: For both Python and bash.
_OWN_APPTAINER = r"(apptainer|singularity)( +-[^ ]+)* +(exec|run|instance) "


def functions(tool: Containers) -> str:
    """Bash for srun's wrapper. It defines `contain`."""
    settings = f"tool={tool}\nown_apptainer={shlex.quote(_OWN_APPTAINER)}\n"
    return settings + "".join(map(_read, ("contain", "apptainer_variable", tool)))


def calls_apptainer(code: str) -> bool:
    return bool(re.search(_OWN_APPTAINER, code.replace("\\\n", " ")))


def winning_in_apptainer(names: Sequence[str]) -> str:
    """Lines of bash after which these variables win in any container that Apptainer starts, with srun or without."""
    calls = "".join(f'apptainer_variable {name} "${name}"\n' for name in names)
    return f'eval "$({_read("apptainer_variable")}{calls})"\n'


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(f"{name}.sh").read_text()
