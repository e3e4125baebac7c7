"""What a person can do next, as data. The terminal prints it as a command, and the browser as a link."""

import shlex
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hint:
    #: The name of a command, and the run that it is for.
    action: str
    run_id: str
    #: The command's options, by their names without dashes.
    options: dict[str, str] = field(default_factory=dict)

    @property
    def command(self) -> str:
        flags = [word for name, value in self.options.items() for word in (f"--{name}", value)]
        return shlex.join(["perfsweep", self.action, self.run_id, *flags])
