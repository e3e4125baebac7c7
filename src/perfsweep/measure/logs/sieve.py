"""Passes over the stretches of a log in which no pattern could match, such as NCCL's debug lines."""

from collections.abc import Iterator

from pydantic_core import SchemaValidator, core_schema

from perfsweep.measure.logs import causes, crashes
from perfsweep.measure.logs.formats import FORMAT_WORDS

_STRETCH = 1 << 14
# pydantic's regex engine looks for a group's words in one pass, where Python's takes a pass for each word.
# It is ten times slower with all of them in one group.
_SEARCHES = [
    SchemaValidator(core_schema.str_schema(pattern="|".join(words))).isinstance_python
    for words in (
        causes.WORDS,
        [*crashes.WORDS, *FORMAT_WORDS],
        [
            "[Ll]oss|esum|heckpoint|global step|starts at|SamplesPerSec|eep[Ss]peed",
            "Training compl|optimization|device mesh",
            "NVML|NVIDIA-SMI|CUDA|cuda|GPUs",
        ],
    )
]


def sift(text: str) -> str:
    """The stretches that may say something. No line is cut."""
    return "".join(each for each in _stretches(text) if _is_uncleaned(each) or any(has(each) for has in _SEARCHES))


def _is_uncleaned(text: str) -> bool:
    """Colours, no-break spaces and carriage returns are removed later, and could hide a match here."""
    return "\x1b" in text or "\xa0" in text or "\r" in text


def _stretches(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _STRETCH) + 1 or len(text)
        yield text[start:end]
        start = end
