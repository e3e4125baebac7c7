"""What a user goes on to do with the frozen store on a cluster. Each scene returns the facts of what it was told."""

import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from released.interface import fields, of_answer
from released.program import answer

PERFSWEEP = Path(sys.executable).with_name("perfsweep")


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return found


def resume_the_killed_run(place, sandbox):
    """Block 4's job was waiting in Slurm's queue at the kill, so it is put back there as the release had sent it."""
    [folder] = place.folder.glob("work/killed.*/c1-b4-a1")
    sandbox.slurm("sbatch", f"--chdir={folder}", f"--export=ALL,PLACE={place.folder}", str(folder / "job.sh"))
    return list(of_answer("run --run-id killed --fail-on slower"))


def add_a_night(place, sandbox):
    """`a` regresses, `b` improves and flips to faster than `a`, and the open regression of `c` is fixed."""
    (place.folder / "speeds").write_text("a=1.1 b=0.8 c=1.0\n")
    began = datetime.now(UTC)
    facts = list(of_answer("run series.yaml --record --run-id night-7"))
    return facts + _events("series", ["finished", "regression", "improvement", "fixed", "flip"], began)


def go_on_with_ended_runs(place, sandbox):
    """The extended run gets another block and another profile. The search and the run on two clusters need nothing."""
    facts = []
    for line in (
        "extend extended --blocks 1 --variant b",
        "profile extended --variant b",
        "run --run-id search",
        "run --run-id clusters",
    ):
        facts += of_answer(line)
    return facts


def end_in_every_other_way(place, sandbox):
    facts, began = [], datetime.now(UTC)
    for line in (
        "bisect --run-id bisection",
        "run --run-id finished",
        "run cancelled.yaml --run-id cancelled",
        "cancel killed",
        "doctor cluster.yaml",
    ):
        facts += of_answer(line)
    # The login node's key is now unknown.
    cluster = (place.folder / "cluster.yaml").read_text()
    (place.folder / "stranger.yaml").write_text(cluster.replace(f"{sandbox.folder}/ssh/known_hosts", "no-hosts"))
    facts += of_answer("run unreached.yaml")
    facts += of_answer("doctor stranger.yaml")
    for sweep, kind in (("finished", "failed"), ("cancelled", "cancelled"), ("unreached", "failed")):
        facts += _events(sweep, [kind], began)
    return facts


def keep_a_sandbox(place, sandbox):
    """In a process of its own, because the daemons must outlive the command."""
    line = "sandbox up --no-accounting"
    try:
        done = subprocess.run([PERFSWEEP, *line.split(), "--json"], stdout=subprocess.PIPE, check=False)
        return list(of_answer(line, {"status": done.returncode, "json": json.loads(done.stdout)}))
    finally:
        answer("sandbox down")


def _events(sweep, kinds, since):
    """The server also has those of earlier runs of the same name."""
    from prefect import get_client

    facts = []
    with get_client(sync_client=True) as client:
        for name in (f"perfsweep.sweep.{kind}" for kind in kinds):
            wanted = {"filter": {"event": {"name": [name]}, "resource": {"id": [f"perfsweep.sweep.{sweep}"]}}}
            wanted["filter"]["occurred"] = {"since": since.isoformat()}
            for event in until(lambda: client.request("POST", "/events/filter", json=wanted).json()["events"]):  # noqa: B023
                facts += fields(f"event {name} of {sweep}", {key: event[key] for key in ("resource", "payload")})
    return facts


#: By the file that pins their facts. The pins of 0.1.0 also hold `end_in_every_other_way` and `keep_a_sandbox`.
SCENES = {
    "resuming.txt": resume_the_killed_run,
    "night.txt": add_a_night,
    "going-on.txt": go_on_with_ended_runs,
}
