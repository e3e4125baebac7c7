"""The parameters with which NVIDIA's launchers profile."""

from collections.abc import Mapping

from perfsweep.sweep.profile import Profile
from perfsweep.workloads.nvidia import knobs

_USUAL_STEPS, _WARM_UP, _MOST_RANKS = 3, 16, 8


def profiled(profile: Profile, params: Mapping[str, str], launcher: str) -> tuple[dict[str, str], int]:
    """A profiled trial's parameters, and how many steps its profile covers."""
    own = {name: value for name, value in params.items() if name not in knobs.PROFILERS}
    own |= knobs.canonical(profile.params)
    # After the warm-up, if the trial is that long. It then ends, and a few ranks are profiled, spread over all.
    steps, gpus = profile.steps or _USUAL_STEPS, int(own["gpus"])
    total = knobs.as_knobs(own, launcher).get("steps", "")
    stop = max(2, min(_WARM_UP + steps, int(total) - 1) if total.isdecimal() else _WARM_UP + steps)
    start = max(1, stop - steps)
    own |= {"steps": str(stop + 1)} if "steps" in own or (launcher == "megatron-bridge" and not total) else {}
    window = (
        str(start),
        str(stop),
        ",".join(dict.fromkeys(str(at * gpus // _MOST_RANKS) for at in range(_MOST_RANKS))),
    )
    if launcher == "llmb" and profile.tool != "pytorch":
        switches, names = {"profile": "true"}, ("PROFILE_START_STEP", "PROFILE_STOP_STEP", "PROFILE_RANKS")
    else:
        switches = (
            {"enable_nsys": "true"}
            if profile.tool == "nsys"
            else {"pytorch_profiler": "true", "record_memory_history": "false"}
        )
        names = "profiling_start_step", "profiling_stop_step", "profiling_ranks"
    return own | switches | dict(zip(names, window, strict=True)), stop - start
