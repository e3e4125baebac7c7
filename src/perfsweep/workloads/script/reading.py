"""What can be told from a script's text, without running it."""

import re
from collections.abc import Iterator, Mapping

_STARTS_A_COMMAND = r"(?:^|[;&|(`]|\b(?:do|then|else|exec))\s*"
_HERE_DOCUMENT = re.compile(r"""(?ms)(<<-?\s*\\?['"]?(\w+)['"]?[^\n]*)(\n.*?^\s*\2\s*$)""")
_ASSIGNMENT = re.compile(r"""(?m)^\s*(?:export\s+)?([A-Za-z_]\w*)=(\S+)""")
_OPTION = re.compile(r"""(?<![\w$])(-{0,2}[A-Za-z][\w.-]{0,80})(=| +)([^\s=-]\S*)""")
_VARIABLE = re.compile(r"\$\{(\w+)(?::?[-=]([^{}]*))?\}|\$(\w+)")
#: Of an option or a key: that it names where checkpoints are written.
_SAVING = re.compile(
    r"(?i)(?:^|[._-])(?:(?:checkpoints?|ckpts?|save|out|output|dump|exp|run|work|explicit_log|default_root)[._-]?"
    r"(?:dir|directory|folder|path|root)|save|dirpath|checkpoint\.folder)$"
)
_PRETRAINED = re.compile(r"(?i)pretrain|init|load|tokeniz")
_EACH_TRIALS_OWN = re.compile(r"PERFSWEEP_|SLURM_SUBMIT_DIR|PWD|pwd|RANDOM|mktemp|\$\$|date\b|now:")


def code_of(script: str) -> str:
    """Without comments and here-documents. Its lines keep their numbers."""
    script = _HERE_DOCUMENT.sub(lambda found: found[1] + "\n" * found[3].count("\n"), script)
    return re.sub(r"(?m)(^|[ \t])#.*", "", script)


def only_submits(script: str, *, has_header: bool) -> int | None:
    """The line on which a script that is no job itself calls sbatch. Any other call is stopped when it is made."""
    code = code_of(script)
    if has_header or "SLURM_JOB_ID" in code or re.search(rf"(?m){_STARTS_A_COMMAND}(?:srun|torchrun|mpirun)\s", code):
        return None
    code = re.sub(r"""'[^'\n]*'|"[^"$`\n]*\"""", "", code)
    found = re.search(rf"(?m){_STARTS_A_COMMAND}(?:/\S*/)?(sbatch)(?:\s(?!\s*(?:--version|-V|--help))|$)", code)
    return code.count("\n", 0, found.start(1)) + 1 if found else None


def overwrites(script: str, variable: str) -> tuple[int, str] | None:
    """The line and the value, if the first that the script does with the variable is to set it, come what may."""
    code = code_of(script)
    if not (first := re.search(rf"\b{variable}\b", code)):
        return None
    before, _, start = code[: first.start()].rpartition("\n")
    found = re.match(r"""=("[^"$`\n]*"|'[^'\n]*'|[\w.,:/+-]+)[ \t]*;?[ \t]*(?:\n|$)""", code[first.end() :])
    opened = len(re.findall(rf"(?m){_STARTS_A_COMMAND}(?:if|case|while|for|until)\b|\{{\s*$", before))
    closed = len(re.findall(rf"(?m){_STARTS_A_COMMAND}(?:fi|esac|done)\b|^\s*\}}", before))
    if not found or start not in ("", "export ") or opened > closed or before.endswith(("\\", "&&", "||")):
        return None
    return code.count("\n", 0, first.start()) + 1, found[1]


def reaches_another(script: str, config: str) -> str | None:
    """How the script may come to read another file in the place of the config that is at this relative path."""
    code, name = _expanded(code_of(script), {}), re.escape(config.rpartition("/")[2])
    for found in re.finditer(rf"""(?<![^\s=:])((?:/|~/|\$)\S*/{name})(?![\w.])""", code):
        if not _EACH_TRIALS_OWN.search(found[1]):
            return f"names {found[1]}"
    moves = re.search(rf"(?m){_STARTS_A_COMMAND}(?:cd|pushd)\s+((?:/|~|\$)\S*)", code)
    if moves and not _EACH_TRIALS_OWN.search(moves[1]) and not re.search(rf"SLURM_SUBMIT_DIR\}}?/\S*{name}", code):
        return f"goes to {moves[1]}"
    return None


def shared_places(script: str, variables: Mapping[str, str]) -> Iterator[str]:
    """The folders for checkpoints that are the same in every trial. The trials of a block have one job id."""
    code = _expanded(code_of(script), variables)
    for name, between, value in _OPTION.findall(code):
        if (between == "=" or name.startswith("-")) and is_shared_place(name, value):
            yield value.rstrip("\\")


def is_shared_place(name: str, value: str) -> bool:
    is_for_saving = _SAVING.search(name) and not _PRETRAINED.search(name)
    return bool(is_for_saving and re.match(r"/(?!dev/)|~|\$\{?[A-Za-z]", value) and not _EACH_TRIALS_OWN.search(value))


def _expanded(code: str, variables: Mapping[str, str]) -> str:
    """Without quotes, and with the values of the variables that it sets in a plain way."""
    code, known = re.sub(r"""['"]""", "", code), dict(variables)

    def value_of(found: re.Match[str]) -> str:
        return known.get(found[1] or found[3], found[2] or found[0])[:500]

    for name, value in _ASSIGNMENT.findall(code):
        known[name] = _VARIABLE.sub(value_of, value)
    return _VARIABLE.sub(value_of, code)
