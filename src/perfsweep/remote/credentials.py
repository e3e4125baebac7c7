"""The credentials that only the cluster knows: those that its `setup` exports, and those in a tree's files."""

import shlex

from perfsweep.bash import quote_path
from perfsweep.credentials.finding import FILES, find, find_in_file
from perfsweep.plan.plan import Plan
from perfsweep.remote.scripts import source_folder
from perfsweep.ssh.shell import Shell
from perfsweep.store.tables import Run


def on_the_cluster(shell: Shell, plan: Plan, run: Run) -> dict[str, str]:
    """The name of each value. None of them is stored."""
    places = [source_folder(plan, run, {"ref": ref}) for ref in run.pins.commits]
    places += [f"{quote_path(plan.sweep.workload.dir)} -maxdepth 1"] if plan.sweep.workload.dir else []
    named = " -o ".join(f"-name {shlex.quote(each)}" for each in FILES)
    reading = "".join(
        f"find -H {place} -type f -size -64k \\( {named} \\) -exec cat {{}} \\; -printf '\\0'\n" for place in places
    )
    environment, files = shell.run_each(["env -0", f"{reading}:"])
    found = find(dict(each.partition("=")[::2] for each in environment.stdout.split("\0")))
    for text in files.stdout.split("\0"):
        found |= find_in_file(text)
    return found
