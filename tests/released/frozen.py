"""Puts a release's frozen store and folders in place, and holds today's answers against that release's."""

import getpass
import json
import math
import os
import re
import shutil
import socket
import sqlite3
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from unittest import mock

import psycopg
import yaml

#: The oldest first. Each has a folder here.
RELEASES = ("0.1.0", "0.2.0")
#: These fields hold sentences for people, which a later version may word anew or add to.
_PROSE = (
    *("warnings", "notes", "differences", "reason", "summary", "detail", "evidence"),
    *("error", "problem", "because", "assumes"),
)
#: The frozen stores lack the results.json of a sweep's clusters and of some steps, so those are judged by today's
#: rules. Their intervals then allow for sets of nodes. Their changes and verdicts must stay.
JUDGED_AGAIN = re.compile(
    r"show (clusters|bisection)\.json\.\S+\.(interval_pct\[\d]|allocation_pct|smallest_effect_pct) was"
)


class Place:
    """A folder with perfsweep's `home`, the cluster's `work` folder and the inputs. Commands run in it."""

    def __init__(self, release, folder, sandbox_folder, port):
        self.release = release
        self.frozen = Path(__file__).with_name(release)
        self.folder = folder
        self.placeholders = {
            "@PLACE@": str(folder),
            "@SANDBOX@": str(sandbox_folder),
            "@PORT@": str(port),
            "@USER@": getpass.getuser(),
        }
        shutil.copytree(self.frozen / "inputs", folder, dirs_exist_ok=True)
        for file in self.frozen.glob("inputs/*.yaml"):
            (folder / file.name).write_text(self._read(f"inputs/{file.name}"))

    def is_since(self, release):
        return RELEASES.index(self.release) >= RELEASES.index(release)

    def thaw(self):
        """Into the database that PERFSWEEP_DATABASE_URL names, or else into SQLite."""
        for name, content in yaml.load(self._read("folders.yaml"), yaml.CSafeLoader).items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            elif "link" in content:
                path.symlink_to(content["link"])
            else:
                path.write_text(content["program"])
                path.chmod(0o755)
        # A run's results.json is what `show --json` printed, so it is frozen only once.
        for results in (then["json"] for line, then in self.answers().items() if line.startswith("show ")):
            if folder := results.get("folder"):
                Path(folder).mkdir(parents=True, exist_ok=True)
                Path(folder, "results.json").write_text(json.dumps(results))
        if url := os.environ.get("PERFSWEEP_DATABASE_URL"):
            with psycopg.connect(url) as connection:
                connection.execute(f"SET TIME ZONE 'UTC'; {self._read('postgresql.sql')} {self._read('rows.sql')}")
        else:
            with closing(sqlite3.connect(self.folder / "home/perfsweep.db")) as connection:
                connection.executescript(f"BEGIN; {self._read('sqlite.sql')} {self._read('rows.sql')} COMMIT;")
        return self

    def answers(self):
        """By command line, what the release answered from the frozen store."""
        return {each.pop("command"): each for each in map(json.loads, self._read("answers.jsonl").splitlines())}

    def ran(self):
        """The trials that the workload itself saw start, as "variant block"."""
        ledger = self.folder / "ledger"
        return sorted(ledger.read_text().splitlines()) if ledger.exists() else []

    def _read(self, name):
        text = (self.frozen / name).read_text()
        for placeholder, value in self.placeholders.items():
            text = text.replace(placeholder, value)
        return text


@contextmanager
def working_in(release, folder, sandbox=None):
    """Without a sandbox, the login node is a port of ours on which nothing listens."""
    with chdir(folder), mock.patch.dict(os.environ, PERFSWEEP_HOME=f"{folder}/home"), socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = yaml.safe_load(sandbox.cluster_file.read_text())["port"] if sandbox else closed.getsockname()[1]
        yield Place(release, folder, sandbox.folder if sandbox else folder, port)


def changes(then, now, where=""):
    """How `now` departs from `then`, other than by new fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            if key not in now:
                yield f"{where}.{key} is gone"
            elif key not in _PROSE or (value and not now[key]):
                yield from changes(value, now[key], f"{where}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from changes(*pair, f"{where}[{index}]")
    elif isinstance(then, float) and isinstance(now, float):
        if not math.isclose(then, now, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{where} was {then}, and is {now}"
    elif then != now:
        yield f"{where} was {then!r}, and is {now!r}"


def broken(place, pins, facts):
    """The facts of the file `pins` that no longer hold, and what is newly required of the things that it names."""
    pinned, facts = (place.frozen / pins).read_text().splitlines(), set(facts)
    owners = {fact.partition(": ")[0] for fact in pinned}
    required = {fact for fact in facts - set(pinned) if ": requires " in fact and fact.partition(": ")[0] in owners}
    gone = [fact for fact in pinned if fact not in facts and ": requires " not in fact]
    return [f"no longer: {fact}" for fact in gone] + [f"new: {fact}" for fact in sorted(required)]
