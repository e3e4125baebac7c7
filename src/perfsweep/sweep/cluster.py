"""The cluster file."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from perfsweep.sweep.values import Line, Mistake, Params, Section, SlurmOptions, TimeLimit, Wait

Containers = Literal["pyxis", "apptainer"]


class Cluster(Section):
    # In the order in which the form of a Slurm Cluster block shows them.
    host: Line | None = Field(None, description="The login node, or an alias of the SSH config.")
    workdir: Line = Field(description="A folder that login and compute nodes share.")
    gpus_per_node: int = Field(8, ge=1, description="How many GPUs a node has.")
    gpu_type: Line | None = Field(None, description="Such as h100.")
    slurm: SlurmOptions = Field(default={}, description="sbatch options by their long names.")
    params: Params = Field(default={}, description="Parameters that differ by site.")
    setup: str = Field("", description="Shell lines to run before Slurm's commands.")
    health_check: str = Field("", description="Bash that each node must pass before a job's first trial.")
    health_check_time: TimeLimit = Field(120, description="How long the health check may take. Default: 2m.")
    bad_node_memory: Wait = Field(86_400, description="How long jobs keep away from a bad node. Default: 24h.")
    transport: Literal["paramiko", "openssh", "local"] = Field("paramiko", description="How the login node is reached.")
    user: Line | None = Field(None, description="Default: the SSH config's, or your own.")
    port: int | None = Field(None, ge=1, le=65_535, description="Default: the SSH config's, or 22.")
    key_file: Line | None = Field(None, description="The path of a private key, never the key. Default: as for ssh.")
    known_hosts: Line | None = Field(None, description="The file that has the login node's key. Default: as for ssh.")
    jump: Line | None = Field(None, description="Hosts to pass through, as in ssh -J.")
    ssh_config: Line | None = Field(None, description="Default: ~/.ssh/config. `none` reads no config.")
    request_gpus: bool = Field(True, description="False where nodes come whole and Slurm refuses --gres.")
    containers: Containers = Field("pyxis", description="What starts a sweep's `image`.")
    max_time: TimeLimit | None = Field(None, description="The longest job allowed, if shorter than the partition's.")
    poll_seconds: float = Field(30, ge=0.1, le=3_600, description="Between two looks at the queue. Default: 30.")
    max_queued: int = Field(100, ge=1, description="The most jobs of one run in the queue at once. Default: 100.")
    command_timeout: TimeLimit = Field(
        120, description="How long the login node may stay silent during a command. Default: 2m."
    )
    outage_wait: Wait = Field(
        1_800, description="How long to wait for a login node or Slurm that is away. Default: 30m."
    )
    file_wait: Wait = Field(120, description="How long to wait for an ended job's files to appear. Default: 2m.")
    group: Line | None = Field(None, description="A Unix group that may read your runs in `workdir`. Default: none.")
    name: Line = Field("cluster", description="What results call it. Default: its file's or block's name.")

    @property
    def seconds_before_trials(self) -> int:
        """The most that a job takes to check its nodes."""
        return self.health_check_time if self.health_check else 0

    @field_validator("host", "user", "jump")
    @classmethod
    def _one_word(cls, text: str | None) -> str | None:
        if text and (text.startswith("-") or any(char in text for char in " '\"`$;&|<>(){}\\")):
            raise ValueError("write a bare name, without options, spaces or shell syntax")
        return text

    @field_validator("workdir")
    @classmethod
    def _anchored(cls, folder: str) -> str:
        if not folder.startswith(("/", "~/")):
            raise ValueError("write a full path on the cluster, starting with / or ~/ (variables are not expanded)")
        if "\\" in folder:
            raise ValueError("Slurm cannot write a job's output below a backslash. Choose a folder without one")
        return folder.rstrip("/") or "/"

    @model_validator(mode="after")
    def _has_host(self) -> Self:
        if self.transport != "local" and not self.host:
            raise Mistake("`host` is missing. Add the login node's name, or `transport: local` if this machine is one")
        if self.host and self.host.count(":") == 1:
            raise Mistake("give the port a line of its own, as in `port: 2222`", "host")
        return self
