"""The `profile` section."""

from typing import Literal

from pydantic import ConfigDict, Field

from perfsweep.sweep.values import Params, Section

Tool = Literal["pytorch", "nsys"]

#: Where a trial's profiles are: in its folder for a script, and in the experiment's for NVIDIA's launchers.
FOLDERS = ("profile", "torch_profile", "pytorch_profile", "nsys_profile", "**/*_profile_trace")


class Profile(Section):
    model_config = ConfigDict(use_attribute_docstrings=True)

    regressions: bool = False
    """At night, profile a confirmed regression against its last good pins."""
    tool: Tool | None = None
    """For NVIDIA's launchers. Default: pytorch for megatron-bridge, and nsys for llmb."""
    steps: int | None = Field(None, ge=1, le=1_000)
    """How many steps a profile covers."""
    params: Params = {}
    """Parameters for the profiled trials, such as a longer `time`."""
