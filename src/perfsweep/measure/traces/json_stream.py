"""Python's JSON decoder, applied to one value after another, so that a file is never held whole."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from perfsweep.errors import InputError
from perfsweep.measure.traces.files import MOST_BYTES, MOST_EVENTS, NotAProfile, cut_short, too_large

_PIECE, _LARGEST_VALUE = 1 << 20, 32 << 20
_BETWEEN = re.compile(r"[\s,:]*")
_DEEPEST = 8


class NotJson(InputError):
    """The stream is still at the start of the value."""


class JsonStream:
    def __init__(self, file: Path, stream: TextIO, start: str) -> None:
        """`start` is what has been read of the stream."""
        self._file, self._stream, self._text, self._at, self._read = file, stream, start, 0, len(start)
        # Kineto writes control characters as they are.
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def names(self) -> Iterator[str]:
        """Of the object that comes next. The caller reads or skips each one's value."""
        if self.letter() != "{":
            self.skip()
            return
        self._at += 1
        while self.letter() != "}":
            yield str(self.value())
        self._at += 1

    def items(self) -> Iterator[None]:
        """Once for each item of the list that comes next. The caller reads or skips it."""
        if self.letter() != "[":
            self.skip()
            return
        self._at += 1
        for _ in range(MOST_EVENTS):
            if self.letter() == "]":
                self._at += 1
                return
            yield
        raise too_large(self._file)

    def values(self) -> Iterator[Any]:
        return (self.value() for _ in self.items())

    def skip(self, depth: int = 0) -> None:
        if self.letter() == "{" and depth < _DEEPEST:
            for _ in self.names():
                self.skip(depth + 1)
        elif self.letter() == "[":
            for _ in self.items():
                self.value()
        else:
            self.value()

    def ahead(self, length: int) -> str:
        return self._text[self._at : self._at + length]

    def skip_to(self, mark: re.Pattern[str]) -> bool:
        """False if it does not come soon."""
        while not (found := mark.search(self._text, self._at)):
            if len(self._text) - self._at > _LARGEST_VALUE or not self._read_more():
                return False
        self._at = found.end()
        return True

    def close(self) -> None:
        # A gzip file's checksum is at its end.
        self._stream.read(_PIECE)

    def letter(self) -> str:
        """The letter with which the next value or bracket begins."""
        while (at := _BETWEEN.match(self._text, self._at).end()) == len(self._text):  # type: ignore[union-attr]
            self._at = at
            if not self._read_more():
                raise cut_short(self._file)
        self._at = at
        return self._text[at]

    def value(self) -> Any:
        self.letter()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", self._at)
                is_at_the_end = at > len(self._text) - 12 or "Unterminated" in str(error)
                if not is_at_the_end:
                    near = self._text[max(0, at - 60) : at + 40]
                    raise NotJson(f"{self._file} is not valid JSON near {near!r}. Profile again.") from error
                if len(self._text) - self._at > _LARGEST_VALUE:
                    raise NotAProfile(
                        f"{self._file} has one value of over {_LARGEST_VALUE >> 20} MiB, which no trace has. "
                        "Give a trace of PyTorch's profiler or of rocprofv3."
                    ) from error
                if not self._read_more():
                    raise cut_short(self._file) from error
                continue
            # A number may go on in the next piece.
            if end < len(self._text) - 2 or not self._read_more():
                self._at = end
                return value

    def _read_more(self) -> bool:
        if not (more := self._stream.read(max(_PIECE, len(self._text) - self._at))):
            return False
        self._text, self._at, self._read = self._text[self._at :] + more, 0, self._read + len(more)
        if self._read > MOST_BYTES:
            raise too_large(self._file)
        return True
