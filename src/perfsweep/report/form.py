"""perfsweep's errors are worded for the command line. This words them for someone in Prefect's UI."""

import re

_FIELDS = (
    {"set": "overrides", "run-id": "run_id", "all": "everything", "fail-on": "fail_on"}
    | {"add-variant": "add_variants", "budget": "budget_gpu_hours", "config": "configs", "vary": "vary"}
    | {
        name: name
        for name in ("cluster", "variant", "param", "good", "bad", "case", "values", "slurm", "blocks", "tool")
    }
)
_SENTENCES = {
    r"Resume with: perfsweep run --run-id \S+": "To resume it, press Retry.",
    r"as it is: perfsweep run --run-id \S+": "as it is, press Retry.",
    r"with `perfsweep run --run-id \S+`": "by giving only its `run_id`",
    r"with: perfsweep bisect --run-id \S+": "with the deployment `bisect`.",
    r"go on: perfsweep bisect --run-id (\S+) --budget MORE": r"go on, run `bisect` with the `run_id` \1 and a higher "
    "`budget_gpu_hours`.",
    r"go on: perfsweep bisect --run-id \S+": "go on, press Retry.",
    r"`perfsweep runs` lists": "The results site lists",
    r"as in --values \S+": "under `values`.",
    r"pass --cluster( NAME)?": "fill in `cluster`",
    r"^--set (?=\S+:)": "overrides, ",
    r"^--add-variant (?=\S)": "add_variants, ",
    r"^--vary (?=\S+:)": "vary, ",
    r"^--slurm (?=\S+:)": "slurm, ",
}


def for_the_form(message: str) -> str:
    """An indented line quotes another program, and is left as it is."""
    return "\n".join(line if line.startswith(" ") else _reworded(line) for line in message.splitlines())


def _reworded(line: str) -> str:
    for pattern, words in _SENTENCES.items():
        line = re.sub(pattern, words, line)
    return re.sub(rf"(?<![^ (])--({'|'.join(_FIELDS)})(?![\w=-])", lambda found: f"`{_FIELDS[found[1]]}`", line)
