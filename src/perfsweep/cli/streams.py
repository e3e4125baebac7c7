"""The command's two streams, through which no credential passes."""

from typing import Any, TextIO

from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from perfsweep.credentials.blotting import blot


class BlottingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(blot(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class BlottingConsole(Console):
    """A credential that has been folded over two lines can no longer be found."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Any:
        if isinstance(renderable, Text) and (shown := blot(renderable.plain)) != renderable.plain:
            renderable = renderable.blank_copy(shown)
        return super().render(renderable, options)
