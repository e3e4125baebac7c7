"""All that differs between a job that perfsweep submits and one that a tool submits."""

from typing import Protocol

from perfsweep.engine.lifecycle import Answer
from perfsweep.engine.trials.ended import EndedBlock
from perfsweep.remote.folders import Marks
from perfsweep.ssh.shell import Reply
from perfsweep.store.tables import Job


class JobKind(Protocol):
    """Commands are returned and not run, so that a step can send those of all its jobs in one round trip."""

    #: Reads the files of one of its blocks, once they are home.
    ended: type[EndedBlock]

    def why_not(self) -> str | None:
        """Why the sweep cannot work on this cluster, and the cure. Asked before the first job."""

    def ready(self) -> list[Job]:
        """The planned jobs that may be sent now."""

    def send(self, job: Job) -> str:
        """The command that writes the job's folder and submits it. It must be safe to repeat."""

    def offer(self, job: Job) -> str:
        """The command after which another job may take its block. It must be safe to repeat."""

    def read_send(self, job: Job, reply: Reply) -> Answer | None: ...

    def make_way(self, job: Job) -> None:
        """Get ready to send it again, after Slurm's queue was full."""

    def look(self, job: Job) -> str | None:
        """The command, if any, that a poll or a fetch runs before it reads the job's folder."""

    def read_look(self, job: Job, reply: Reply, marks: Marks) -> Answer | None: ...

    def has_started(self, job: Job, marks: Marks) -> bool: ...

    def watch(self) -> None:
        """After a poll, do for the running jobs what their own scripts do not."""
