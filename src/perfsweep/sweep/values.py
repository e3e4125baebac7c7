"""The kinds of value in sweep and cluster files. Files give text; numbers, from the store, pass as they are."""

import difflib
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from perfsweep.slurm import options
from perfsweep.slurm.times import read_time
from perfsweep.sweep.yamlfile import Place

# The shell keeps these for itself, or the job needs them as they are.
_TAKEN = frozenset(
    """BASH BASHOPTS BASHPID BASH_ENV EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD HOME IFS LINENO OLDPWD
    OPTIND PATH PIPESTATUS PPID PWD RANDOM SECONDS SHELLOPTS SHLVL SRANDOM UID _""".split()  # noqa: SIM905
)
_TAKEN_PREFIXES = ("SLURM_", "PERFSWEEP_", "BASH_")
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_AMOUNT = r"(\d{1,7}(?:\.\d{1,6})?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?) ?"


class Mistake(ValueError):
    """A mistake further inside the value that is being checked."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place: Place = place


def closest(word: str, valid: Iterable[str]) -> str | None:
    """The valid word of which this may be a misspelling."""
    return next(iter(difflib.get_close_matches(word.lower(), list(valid), n=1)), None)


def nearest(word: str, valid: Iterable[str]) -> str:
    """The cure for a wrong word: the valid one that is most like it, or else all of them."""
    choices = list(valid)
    if len(longer := [each for each in choices if word and each.startswith(f"{word.lower()}_")]) > 1:
        return f"Use one of: {', '.join(longer)}."
    if meant := closest(word, choices):
        return f"Did you mean `{meant}`?"
    return f"Use one of: {', '.join(choices)}." if choices else "There is none to choose from."


class Section(BaseModel):
    """A mapping with fixed keys. A key with nothing after it is as good as absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {
            key: value for key, value in data.items() if value not in ("", "~", "null") or key not in cls.model_fields
        }


def _from_text(read: Callable[[str], object]) -> BeforeValidator:
    return BeforeValidator(lambda value: read(value.strip()) if isinstance(value, str) else value)


def read_time_limit(text: str) -> int:
    """Seconds in one of Slurm's forms, or with units."""
    if re.fullmatch(f"(?:{_AMOUNT})+", text.lower(), re.ASCII):
        seconds: int | None = round(sum(float(n) * _UNITS[unit[0]] for n, unit in re.findall(_AMOUNT, text.lower())))
    else:
        seconds = read_time(text)
    if not seconds:
        raise ValueError(
            f"`{text}` is not a length of time above zero. Write it as 90s, 20m, 2h, or as Slurm does: 20:00"
        )
    return seconds


def read_wait(text: str) -> int:
    if text.isdecimal() and int(text):
        raise ValueError(f"`{text}` could be seconds or minutes. Write {text}s or {text}m")
    return 0 if text.lower() in ("0", "0s", "off", "none", "never") else read_time_limit(text)


def _read_percent(text: str) -> float:
    found = re.fullmatch(r"(\d{1,2}(?:\.\d*)?|\.\d+)\s?(%?)", text, re.ASCII)
    if not found or (float(found[1]) and not found[2]):
        raise ValueError(f"`{text}` is not a percentage below 100. Write it with the sign, as in 1% or 0.5%")
    return float(found[1])


def read_switch(text: str) -> bool | None:
    """None for any other word."""
    return {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}.get(text.lower())


def read_gpus(text: str) -> int:
    if not re.fullmatch(r"\d{1,6}", text, re.ASCII):
        raise ValueError(f"`{text}` is not a number of GPUs. Write a whole number, such as 8")
    return int(text)


def check_line(text: str) -> str:
    if not text.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise ValueError("must be one line of text. Remove the line break or control character")
    return text


def can_be_variable(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name))


def check_variable(name: str) -> str:
    """A name that becomes an environment variable."""
    if not can_be_variable(name):
        raise ValueError(f"`{name}` cannot be an environment variable. Use letters, digits and _, with no digit first")
    if name.upper() in _TAKEN or name.upper().startswith(_TAKEN_PREFIXES):
        raise ValueError(
            f"`{name}` would replace ${name.upper()}, which the job needs. Call it something else, such as `my_{name}`"
        )
    return name


#: Parameters that say how a trial is watched. Variants that differ only in these run alike.
NOT_OF_THE_WORK = frozenset({"time", "expect"})


def is_secret(name: str) -> bool:
    """By its name. HF_TOKEN is one, and MOE_TOKEN_DROP and EOS_TOKEN are not."""
    token = r"(?<!BOS_)(?<!EOS_)(?<!PAD_)(?<!PER_)TOKEN"
    return bool(
        re.search(rf"(?:^|_)(?:{token}|SECRET|PASSWORD|PASSWD|(?:API|ACCESS|PRIVATE|SECRET)_KEY)$", name.upper())
    )


def check_param(name: str, value: str) -> None:
    """Whether a name such as `train.batch-size` or `+seed` is a key of a config is for the plan to check."""
    if can_be_variable(name) or not re.fullmatch(r"\+?[A-Za-z_][\w-]*(?:\.[\w-]+)*", name, re.ASCII):
        check_variable(name)
    if name == "ref" and (value.startswith("-") or re.search(r"\s", value)):
        raise ValueError(f"`{value}` is not a branch, tag or commit")
    if name == "gpus":
        read_gpus(value)
    elif name == "time":
        read_time_limit(value)
    elif name.lower() in ("gpus", "time", "image", "ref") and name != name.lower():
        raise ValueError(f"write `{name.lower()}` in lower case: only then does perfsweep act on it")


def _check_params(params: dict[str, str]) -> dict[str, str]:
    for name, value in params.items():
        try:
            check_param(name, value)
        except ValueError as error:
            raise Mistake(str(error), name) from error
    return params


def check_options(given: dict[str, str]) -> dict[str, str]:
    checked: dict[str, str] = {}
    for key, value in given.items():
        name = key.removeprefix("--").replace("_", "-").lower()
        try:
            _check_option(name, value)
        except ValueError as error:
            raise Mistake(str(error), key) from error
        if name in checked:
            raise Mistake(f"`{name}` is given twice. Keep one", key)
        checked[name] = value
    return checked


def _check_option(name: str, value: str) -> None:
    known = options.VALUED | options.FLAGS
    if name in options.RESERVED:
        raise ValueError(f"perfsweep sets this option itself: {options.RESERVED[name]}")
    if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
        raise ValueError("write sbatch's options by their long names, such as `partition` or `ntasks-per-node`")
    # Plug-ins add options of their own, so only a near miss of a known one is taken for a mistake.
    if name not in known and (close := difflib.get_close_matches(name, sorted(known), n=1, cutoff=0.8)):
        raise ValueError(f"sbatch has no option `{name}`. Did you mean `{close[0]}`?")
    if value:
        check_line(value)
    if name == "time" and value:
        read_time_limit(value)
    if name == "nodes" and value and not re.fullmatch(r"[1-9]\d{0,5}", value, re.ASCII):
        raise ValueError("write one whole number: trials on different numbers of nodes cannot be compared")


def empty_as_mapping(value: object) -> object:
    return {} if value in ("", "~", "null") else value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


#: One value may stand for a list of one.
Listed = BeforeValidator(_listed)
Line = Annotated[str, AfterValidator(check_line)]
#: Seconds; 0 switches the thing off.
Wait = Annotated[int, _from_text(read_wait), Field(ge=0)]
TimeLimit = Annotated[int, _from_text(read_time_limit), Field(gt=0)]
Percent = Annotated[float, _from_text(_read_percent)]
Params = Annotated[dict[str, str], BeforeValidator(empty_as_mapping), AfterValidator(_check_params)]
SlurmOptions = Annotated[dict[str, str], AfterValidator(check_options)]
