"""A real PostgreSQL, for the tests and chaos.py."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from perfsweep.sandbox import programs

INITDB = "usr/lib/postgresql/*/bin/initdb"
#: PostgreSQL will not run as root.
_USER = 65534 if os.getuid() == 0 else None


@dataclass(frozen=True)
class Server:
    #: It holds the socket.
    folder: Path
    tree: Path

    def call(self, program: str, *arguments: str | Path) -> None:
        initdb = [*self.tree.glob(INITDB), *Path("/").glob(INITDB)][0]
        env = {"LD_LIBRARY_PATH": ":".join(map(str, programs.Programs(self.tree).library_folders()))}
        command = [initdb.with_name(program), "-D", self.folder / "data", *arguments]
        subprocess.run(
            command, env=env, cwd=self.folder, check=True, user=_USER, group=_USER, stdout=subprocess.DEVNULL
        )

    def pg_ctl(self, *arguments: str) -> None:
        self.call("pg_ctl", *arguments, "-l", self.folder / "log", "-o", f"-c listen_addresses= -k {self.folder} -F")

    def create(self, options: str = "") -> str:
        """A new database, by what follows the scheme in its address."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(host=str(self.folder), user="perfsweep", dbname="postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"perfsweep@/{name}?host={self.folder}"


@contextmanager
def running() -> Iterator[Server]:
    tree = programs.provide({})
    if not [*Path("/").glob(INITDB), *tree.glob(INITDB)]:
        programs.provide({INITDB: "postgresql"})
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        if _USER:
            os.chown(folder, _USER, _USER)
            # Nobody else may read root's cache.
            if any(tree.glob(INITDB)):
                tree = shutil.copytree(tree, folder / "tree", symlinks=True)
        server = Server(folder, tree)
        server.call("initdb", "--no-sync", "--auth=trust", "--username=perfsweep", "--encoding=UTF8")
        server.pg_ctl("start")
        try:
            yield server
        finally:
            server.pg_ctl("stop", "--mode=immediate")
