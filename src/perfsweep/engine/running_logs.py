"""Keeps the end of each running trial's log on this machine, for the site. It reads files, and asks Slurm nothing."""

import base64
import gzip
import shlex
import time
from contextlib import suppress

from perfsweep.bash import quote_path
from perfsweep.engine.driver import Driver
from perfsweep.errors import Outage
from perfsweep.measure.logs.stretches import COPY, with_headings
from perfsweep.outcomes import Status
from perfsweep.store.tables import Trial

_END_BYTES = 1 << 17
_OFTENEST_SECONDS = 10


def follow(driver: Driver) -> None:
    """The end takes the place of the trial's log, until that is collected. A look that fails changes nothing."""
    timers = driver.timers
    if time.monotonic() - timers.last_followed < _OFTENEST_SECONDS:
        return
    timers.last_followed = time.monotonic()
    # A block that has just ended is about to be collected whole.
    blocks = [block for block in driver.run.blocks if not (block.is_collected or block.token in driver.ran)]
    trials = [trial for block in blocks for trial in block.trials if trial.status == Status.RUNNING]
    if not trials:
        return
    commands = [_show_ends(driver.cluster_folder, each, timers.log_sizes.get(each.path, "")) for each in trials]
    # The run must not stop for this, also on a full disk.
    with suppress(Outage, OSError):
        for trial, reply in zip(trials, driver.shell.run_each(commands), strict=True):
            sizes, *ends = reply.stdout.splitlines() or [""]
            if len(ends) == 2:
                _keep(driver, trial, *(gzip.decompress(base64.b64decode(each)) for each in ends))
                timers.log_sizes[trial.path] = sizes


def _show_ends(run_folder: str, trial: Trial, sizes: str) -> str:
    """Prints the sizes of its standard output and of its other logs, and if those have changed, the end of each."""
    return f"""cd {quote_path(f"{run_folder}/{trial.path}")} && : * && [ -e log ] || exit 0
sizes=$(stat --dereference --printf=%s, log {COPY} 2>/dev/null)
[ "$sizes" != {shlex.quote(sizes)} ] || exit 0
echo "$sizes"
for file in log {COPY}; do tail -c {_END_BYTES} "$file" 2>/dev/null | gzip -1 | base64 -w 0; echo; done"""


def whole_lines(end: bytes) -> bytes:
    """Half of a credential would not be blotted out, so a line that is cut at either end is left out."""
    lines = end[: max(end.rfind(b"\n"), end.rfind(b"\r")) + 1]
    if len(end) < _END_BYTES:
        return lines
    return b"[earlier lines are left out]\n" + b"".join(lines.splitlines(keepends=True)[1:])


def _keep(driver: Driver, trial: Trial, output: bytes, others: bytes) -> None:
    redact, file = driver.secrets.redactor(), driver.jobs_folder / trial.path / "log"
    text = redact(whole_lines(output)) + with_headings(redact(whole_lines(others)), b"")[0]
    file.parent.mkdir(parents=True, exist_ok=True)
    (draft := file.with_name("log.new")).write_bytes(text)
    draft.replace(file)
