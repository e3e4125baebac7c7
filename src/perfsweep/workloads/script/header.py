"""What perfsweep makes of the top of a script: its #! line, and its #SBATCH lines."""

import re
from collections.abc import Mapping

from perfsweep.slurm import options
from perfsweep.slurm.header import BadHeader, Directive, read_header
from perfsweep.sweep.values import read_time_limit
from perfsweep.sweep.workload import Header

#: A job runs several trials, so a signal before its end, or a shorter limit, would hit the wrong one.
_OURS = {*options.RESERVED, "job-name", "mail-type", "mail-user", "no-requeue", "signal", "time-min"}
_OURS |= {"hold", "input", "verbose"}
#: pyxis would start the whole job in this container. They become the trials' `image` and `mounts`.
_OURS |= {"container-image", "container-mounts"}
#: Options that say one thing in different ways. sbatch refuses most such pairs.
_FAMILIES = (
    ("gres", "gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"),
    ("mem", "mem-per-cpu", "mem-per-gpu"),
    ("cpus-per-task", "cpus-per-gpu"),
    ("exclusive", "oversubscribe"),
)


def header_of(script: str) -> Header:
    """Raises BadHeader."""
    kept: dict[str, str] = {}
    set_aside: dict[str, str] = {}
    for each in read_header(script):
        if re.search(r"[\x00-\x1f]", each.value or ""):
            raise BadHeader(each.line, f"--{each.name} has a control character. Type the line again")
        # Scripts that are passed around leave the account empty, for the site's to go in.
        if each.value != "":
            (set_aside if each.name in _OURS else kept)[each.name] = _checked(each)
    return Header(interpreter=_interpreter(script), options=kept, set_aside=set_aside)


def merged(cluster: Mapping[str, str], header: Mapping[str, str], sweep: Mapping[str, str]) -> dict[str, str]:
    """The header wins over the cluster's options, and loses to the sweep's."""
    return _left_by(cluster, header) | _left_by(header, sweep) | dict(sweep)


def _left_by(lower: Mapping[str, str], higher: Mapping[str, str]) -> dict[str, str]:
    said = {name for name, value in options.in_force(higher).items() if _is_in_family(name, value)}
    replaced = {name for family in _FAMILIES if said.intersection(family) for name in family}
    return {name: value for name, value in lower.items() if name not in replaced or not _is_in_family(name, value)}


def _is_in_family(name: str, value: str) -> bool:
    return name != "gres" or bool(re.search(r"\bgpu\b", value))


def _interpreter(script: str) -> list[str]:
    first = script.partition("\n")[0]
    if not (first.startswith("#!") and (words := first[2:].split(maxsplit=1))):
        return ["bash"]
    # env splits what follows -S by rules of its own.
    return words if words[-1].startswith("-S") else first[2:].split()


def _checked(directive: Directive) -> str:
    name, value = directive.name, directive.value or ""
    if name == "time":
        if re.fullmatch(r"(?i)[0:-]+|-1|infinite|unlimited", value):
            return ""
        try:
            read_time_limit(value)
        except ValueError as error:
            raise BadHeader(directive.line, str(error)) from error
    if name == "nodes":
        # Of a range, the fewest: trials on different numbers of nodes cannot be compared.
        if not (found := re.fullmatch(r"0*([1-9]\d{0,5})(?:[-,:]\d+)*", value, re.ASCII)):
            raise BadHeader(directive.line, f"`{value}` is not a number of nodes. sbatch expands no variables")
        return found[1]
    return value
