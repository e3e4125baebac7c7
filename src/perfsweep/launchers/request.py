"""What one call of a tool that submits its own job is to ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from perfsweep.sweep import knobs


@dataclass(frozen=True)
class Request:
    params: Mapping[str, str]
    #: sbatch's options by their long names, with the job's name and time limit.
    options: Mapping[str, str]
    gpus_per_node: int
    mounts: Sequence[str]
    secrets: Sequence[str]
    #: Names the tool's experiment folder.
    token: str
    #: Whether the call has a checkout in $PERFSWEEP_SOURCE_DIR.
    has_source: bool

    @property
    def variables(self) -> dict[str, str]:
        return {name: value for name, value in self.params.items() if knobs.is_variable(name)}

    def tuning_arguments(self) -> list[str]:
        """For setup_experiment.py. Flags have their values joined on, so that none takes the next word for one."""
        flags = [
            f"{knob.flag}={knobs.spelt(knob, self.params[name])}"
            for name, knob in knobs.TUNING.items()
            if name in self.params
        ]
        # --seq_length sets the data's length alone, and Megatron-Bridge then stops because the model's differs.
        overrides = {"model.seq_length": self.params["seq_length"]} if "seq_length" in self.params else {}
        overrides |= {name: value for name, value in self.params.items() if "." in name}
        # Without this, the variants' experiments would have one name.
        return [*flags, f"--wandb_experiment_name={self.token}", *(f"{name}={v}" for name, v in overrides.items())]
