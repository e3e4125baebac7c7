"""The `profile` section, and the parameters with which NVIDIA's launchers profile."""

from collections.abc import Mapping
from typing import Literal

from pydantic import ConfigDict, Field

from perfsweep.sweep import knobs
from perfsweep.sweep.values import Params, Section

Tool = Literal["pytorch", "nsys"]

#: Where a trial's profiles are: in its folder for a script, and in the experiment's for NVIDIA's launchers.
FOLDERS = ("profile", "torch_profile", "pytorch_profile", "nsys_profile", "**/*_profile_trace")
_USUAL_STEPS, _WARM_UP, _MOST_RANKS = 3, 16, 8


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

    def applied_to(self, params: Mapping[str, str], launcher: str) -> tuple[dict[str, str], int]:
        """A profiled trial's parameters, and how many steps its profile covers. 0 where only the script knows."""
        if launcher == "script":
            return {**params, **self.params}, self.steps or 0
        own = {name: value for name, value in params.items() if name not in knobs.PROFILERS}
        own |= knobs.canonical(self.params)
        # After the warm-up, if the trial is that long. It then ends, and a few ranks are profiled, spread over all.
        steps, gpus = self.steps or _USUAL_STEPS, int(own["gpus"])
        total = knobs.as_knobs(own, launcher).get("steps", "")
        stop = max(2, min(_WARM_UP + steps, int(total) - 1) if total.isdecimal() else _WARM_UP + steps)
        start = max(1, stop - steps)
        own |= {"steps": str(stop + 1)} if "steps" in own or (launcher == "megatron-bridge" and not total) else {}
        window = (
            str(start),
            str(stop),
            ",".join(dict.fromkeys(str(at * gpus // _MOST_RANKS) for at in range(_MOST_RANKS))),
        )
        if launcher == "llmb" and self.tool != "pytorch":
            switches, names = {"profile": "true"}, ("PROFILE_START_STEP", "PROFILE_STOP_STEP", "PROFILE_RANKS")
        else:
            switches = (
                {"enable_nsys": "true"}
                if self.tool == "nsys"
                else {"pytorch_profiler": "true", "record_memory_history": "false"}
            )
            names = "profiling_start_step", "profiling_stop_step", "profiling_ranks"
        return own | switches | dict(zip(names, window, strict=True)), stop - start
