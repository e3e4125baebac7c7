"""The one thing that perfsweep needs from a way to reach a login node."""

from typing import IO, Protocol

#: All that the login shell ever sees, so that it may be tcsh or fish. The script follows on standard input.
REMOTE_COMMAND = "bash -s"


class Transport(Protocol):
    def execute(self, script: bytes, stdout: IO[bytes], silence: float) -> str:
        """Feed the script to bash, write its output to the file, and return its standard error.

        Connects when it has to, and never prompts. Raises Outage when the other side is not there or says nothing
        for `silence` seconds, and ClusterError when trying again cannot help.
        """

    def close(self) -> None: ...
