"""`clean`."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from perfsweep.cli.options import AsJson
from perfsweep.cli.output import err, print_json
from perfsweep.errors import Exit, InputError
from perfsweep.wording import count, in_bytes

if TYPE_CHECKING:
    from perfsweep.admin.cleaning import OldRun


def clean(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Runs that ended this long ago.")] = "30d",
    yes: Annotated[bool, typer.Option("--yes", help="Remove them without asking.")] = False,
    here_only: Annotated[bool, typer.Option("--here-only", help="Leave the clusters alone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove old runs' folders, here and on the cluster. Their results and the history stay."""
    from perfsweep.admin.cleaning import old_runs, remove
    from perfsweep.store.database import open_store
    from perfsweep.store.tables import now
    from perfsweep.sweep.values import read_wait

    try:
        if not older_than[-1:].isalpha() or not older_than[0].isdecimal():
            raise ValueError
        before = now() - timedelta(seconds=read_wait("0" if older_than[:-1] == "0" else older_than))
    except (ValueError, OverflowError) as error:
        raise InputError(f"--older-than: `{older_than}` is not an age with a unit. Write it as 30d or 12h.") from error
    with open_store() as store:
        runs, kept = old_runs(store, before, here_only=here_only)
        lines = [line for each in runs for line in _about(each)]
        if kept:
            lines.append(f"Kept for their series' last good pins: {', '.join(kept)}")
        for line in lines:
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
        question = f"Remove the folders of {count(len(runs), 'run')}?"
        agreed = bool(runs) and (yes or (sys.stdin.isatty() and typer.confirm(question, err=True)))
        problems = list(remove(store, runs)) if agreed else []
        left = {each.run_id for each in old_runs(store, before)[0]}
    removed = [each.run_id for each in runs if each.run_id not in left]
    for problem in problems:
        err.print(Text(problem, "red"), soft_wrap=True)
    if as_json:
        print_json({"runs": [*map(asdict, runs)], "kept": kept, "removed": removed, "problems": problems})
    elif runs and not agreed:
        print("Nothing was removed. To remove these, add --yes.")
    else:
        print(f"Removed the folders of {count(len(removed), 'run')}." if runs else "There is nothing to remove.")
    raise typer.Exit(Exit.UNREACHABLE if problems else Exit.DONE)


def _about(run: "OldRun") -> Iterator[str]:
    line = f"{run.ended_at[:10]}  {run.folder}"
    if run.cluster_folder:
        line += f"  {run.cluster}:{run.cluster_folder}"
    if run.artifacts:
        line += f"  with {count(run.artifacts, 'artifact')} ({in_bytes(run.artifact_bytes)})"
    yield line
    for path in run.artifacts_kept[:3]:
        yield f"    Not removed, since it is the launcher's: {path}"
