"""Freezes the newest release: run by that release's Python, as `python -m released.freeze` in tests/. See README.md."""

import getpass
import io
import json
import os
import pkgutil
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import yaml
from alembic.migration import MigrationContext
from alembic.operations import Operations
from released.documented import documented_part, is_documented
from released.frozen import RELEASES, working_in
from released.interface import PARTS
from released.program import answer
from released.scenes import PERFSWEEP, SCENES, until

from perfsweep.sandbox.cluster import running

#: Stands for the day of the freeze, so that no clock which runs the tests can be behind it.
DAY = "2025-01-15"
_TABLES = ("alembic_version", "runs", "jobs", "trials", "series", "points", "regressions", "bisections", "notices")
#: Their answers would add nothing to those of the other runs.
_LIKE_OTHERS = ("bisection.2", *(f"night-{night}" for night in range(1, 6)))
_REDRAWN = ("report.html", "results.json")


@contextmanager
def new_place(sandbox):
    with tempfile.TemporaryDirectory() as folder, working_in(RELEASES[-1], Path(folder), sandbox) as place:
        yield place


@contextmanager
def prefect_server():
    """One for all commands, so that their events can be read afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PREFECT_HOME=folder, PERFSWEEP_HOME=folder)
        os.environ["PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED"] = "true"
        from prefect.settings import get_current_settings

        from perfsweep.deployments.api import prefect_api

        with prefect_api():
            api = get_current_settings().api
            os.environ.update(PREFECT_API_URL=api.url, PREFECT_API_AUTH_STRING=api.auth_string.get_secret_value())
            yield


def fill(place, sandbox):
    _do("bisect bisection.yaml --param tag --good 1 --bad 3 --values 1,2,3 --run-id bisection")
    for night in range(1, 7):
        Path("speeds").write_text(f"a=1.0 b=1.2 c={1.3 if night == 6 else 1.0}\n")
        _do(f"run series.yaml --record --run-id night-{night}", 5 if night == 6 else 0)
    _do("clean --older-than 0s --yes")
    # `clean` keeps the folders of the last nights. No test needs them, and they are large.
    shutil.rmtree("home/runs")
    _do("import llmb")
    _do("run search.yaml --run-id search")
    _do("run clusters.yaml --run-id clusters")
    _do("run extended.yaml --run-id extended")
    _do("extend extended --add-variant c:ms=125")
    _do("profile extended --variant b")
    _do("run finished.yaml --run-id finished", 1)
    # The driver is killed as it collects block 2, and after a resume as it submits block 4.
    Path("hold").touch()
    _kill_at("tar", "[[ $* != *c1-b2* ]] || { until [ -L c1-b3-a1/claim ]; do sleep 0.1; done; die; }")
    _kill_at("sbatch", 'real --hold "$@"; die')
    Path("hold").unlink()
    until(lambda: sandbox.slurm("squeue", "--noheader", "--format=%T").split() == ["PENDING"])
    sandbox.slurm("scancel", "--me")


def _do(line, status=0):
    print(line, flush=True)
    assert (given := answer(line))["status"] == status, given


def _kill_at(program, lines):
    (wrapper := Path("bin", program)).parent.mkdir(exist_ok=True)
    wrapper.write_text(f"""#!/bin/bash
real() {{ PATH=${{PATH//"$PLACE/bin:"/}} {program} "$@"; }}
die() {{ kill -9 "$(cat "$PLACE/pid")"; exit 1; }}
{lines}
real "$@"
""")
    wrapper.chmod(0o755)
    with subprocess.Popen([PERFSWEEP, "run", "killed.yaml", "--run-id", "killed"]) as driver:
        Path("pid").write_text(str(driver.pid))
    assert driver.returncode == -9
    wrapper.unlink()


def write(place, name, text):
    for placeholder in ("@PLACE@", "@SANDBOX@"):
        text = text.replace(place.placeholders[placeholder], placeholder)
    for pattern, replacement in (
        (rf"(?<=port)(\"?: ){place.placeholders['@PORT@']}\b", r"\1@PORT@"),
        (rf"\b{getpass.getuser()}\(\d+\)", "someone(1000)"),
        (rf"\b{getpass.getuser()}\b", "@USER@"),
        (rf"\b{socket.gethostname()} \d+ \d+", "workstation 1 4242"),
        (rf"\b{socket.gethostname()}\b", "workstation"),
        (f"{datetime.now(UTC):%Y-%m-%d}", DAY),
    ):
        text = re.sub(pattern, replacement, text)
    (place.frozen / name).write_text(text)


def write_rows(place):
    with closing(sqlite3.connect("home/perfsweep.db")) as store:
        schema = [f"{sql};\n" for [sql] in store.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")]
        write(place, "sqlite.sql", re.sub(r" +\n", "\n", "".join(schema)))
        statements = []
        for table in _TABLES:
            columns = store.execute("SELECT name, type FROM pragma_table_info(?)", [table]).fetchall()
            rows = [
                ", ".join(_literal(value, kind) for value, (_, kind) in zip(row, columns, strict=True))
                for row in store.execute(f"SELECT * FROM {table}")
            ]
            names = ", ".join(f'"{name}"' for name, _ in columns)
            if rows:
                statements.append(f"INSERT INTO {table} ({names}) VALUES\n(" + "),\n(".join(rows) + ");\n")
    write(place, "rows.sql", "\n".join(statements))


def write_postgresql_tables(place):
    """The statements that the release's own migrations send."""
    from perfsweep.store.migrations import versions

    sql = io.StringIO()
    context = MigrationContext.configure(dialect_name="postgresql", opts={"as_sql": True, "output_buffer": sql})
    with Operations.context(context):
        for module in pkgutil.iter_modules(versions.__path__):
            pkgutil.resolve_name(f"{versions.__name__}.{module.name}").upgrade()
    alembic = "CREATE TABLE alembic_version (version_num VARCHAR(32) CONSTRAINT alembic_version_pkc PRIMARY KEY);\n\n"
    write(place, "postgresql.sql", alembic + re.sub(r" +\n", "\n", sql.getvalue()).strip() + "\n")


def _literal(value, kind):
    """As both databases read it."""
    if value is None:
        return "NULL"
    if kind == "BOOLEAN":
        return "TRUE" if value else "FALSE"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else repr(value)


def write_folders(place):
    paths = sorted([*Path().glob("home/runs/**/*"), *Path().glob("work/killed.*/**/*")])
    files = {str(path): _content(path) for path in paths if not path.is_dir() and _is_needed(path)}
    # Each trial has a copy of the same long scripts, which are written once.
    yaml.SafeDumper.ignore_aliases = lambda dumper, data: not isinstance(data, str) or len(data) < 200
    yaml.SafeDumper.add_representer(
        str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
    )
    write(place, "folders.yaml", yaml.safe_dump(files, width=10_000, allow_unicode=True))


def _is_needed(path):
    """Of a run that has ended, only what a command reads again."""
    if path.name in _REDRAWN:
        return False
    if path.parts[0] == "work" or path.parts[2] == "killed":
        return True
    is_a_record = path.name == "scontrol-end.txt" and path.parts[2] == "finished"
    return is_a_record or path.name in ("log", "exit") or path.suffix == ".json"


def _content(path):
    if path.is_symlink():
        return {"link": str(path.readlink())}
    text = sys.intern(path.read_text())
    return {"program": text} if os.access(path, os.X_OK) else text


def write_answers(place):
    shown = [f"show {run['run_id']}" for run in answer("runs")["json"]["runs"] if run["run_id"] not in _LIKE_OTHERS]
    answers = []
    for line in ("runs", *shown, "show bisection", "trend", "diff night-1 night-6"):
        given = answer(line)
        kept = {"command": line, "status": given["status"], "json": documented_part(given["json"])}
        answers.append(json.dumps(kept, separators=(",", ":")) + "\n")
    write(place, "answers.jsonl", "".join(answers))


def write_pins(place, name, facts, pinned):
    """Leaves out what is `pinned` in an earlier file, and that a field exists where its type is given."""
    facts = set(filter(is_documented, facts))
    implied = {f"{typed[1]}: has {typed[2]}" for fact in facts if (typed := re.fullmatch(r"(.*): (\..*) is \w+", fact))}
    (place.frozen / name).write_text("".join(f"{fact}\n" for fact in sorted(facts - implied - pinned)))
    pinned |= facts


def main():
    # No job of a test's own sandbox will have an id so high.
    with running(slurm_conf="FirstJobId=900001") as sandbox, new_place(sandbox) as place:
        fill(place, sandbox)
        write_rows(place)
        write_postgresql_tables(place)
        write_folders(place)
        write_answers(place)
    pinned = set()
    with running() as sandbox:
        for name, part in PARTS.items():
            with new_place(None) as place:
                write_pins(place, name, part(place.thaw()), pinned)
        for name, scene in SCENES.items():
            with new_place(sandbox) as place:
                write_pins(place, name, scene(place.thaw(), sandbox), pinned)


if __name__ == "__main__":
    with prefect_server():
        main()
