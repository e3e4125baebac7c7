"""Who may read what perfsweep keeps, here and in a cluster's `workdir`."""

import grp
import os
import sqlite3
from contextlib import closing

import pytest

from perfsweep.errors import ClusterError, InputError
from perfsweep.remote import privacy
from perfsweep.ssh.shell import Shell
from perfsweep.store.database import open_store
from perfsweep.sweep.cluster import Cluster

GROUP = grp.getgrgid(os.getegid()).gr_name
KEY = "0123456789abcdef.git"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def make(top, *names):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).touch()


def modes(top, names):
    return " ".join(f"{(top / name).stat().st_mode & 0o7777:o}" for name in names.split())


def opened():
    with open_store():
        pass


def test_an_earlier_home_is_closed_opened_to_a_group_and_closed_again(home):
    make(home, "runs/r/jobs/log", f"repos/{KEY}/HEAD", "prefect/prefect.db", "history.html", "password")
    names = ". runs repos perfsweep.db history.html prefect password"
    opened()
    assert modes(home, names) == "700 700 700 600 600 700 600"
    (home / "group").write_text(f"{GROUP}\n")
    opened()
    assert modes(home, names) == "2770 2770 2770 660 660 700 600"
    (home / "group").write_text("no such group")
    with pytest.raises(InputError, match="does not name a group"):
        opened()
    (home / "group").unlink()
    opened()
    assert modes(home, names) == "700 700 700 600 600 700 600"


def test_folders_that_hold_the_users_things_keep_their_modes(home):
    make(home, "notes.txt", "runs/mine/x", "runs/r/resolved.yaml", "repos/mine.git/HEAD", f"repos/{KEY}/HEAD")
    opened()
    assert modes(home, ". runs runs/mine repos repos/mine.git notes.txt") == "755 755 755 755 755 644"
    assert modes(home, f"runs/r repos/{KEY} perfsweep.db") == "700 700 600"


@pytest.mark.parametrize("url", ["sqlite:///{}", "sqlite:///file:{}?uri=true"])
def test_a_store_elsewhere_is_private_with_its_journal(tmp_path, monkeypatch, url):
    make(tmp_path, "data/other")
    monkeypatch.setenv("PERFSWEEP_DATABASE_URL", url.format(tmp_path / "data/s.db"))
    opened()
    with closing(sqlite3.connect(tmp_path / "data/s.db")) as connection:
        connection.execute("DELETE FROM alembic_version")
        assert modes(tmp_path / "data", ". s.db s.db-journal") == "755 600 600"


def close(workdir, group=None, **keys):
    cluster = Cluster(transport="local", workdir=str(workdir), group=group)
    with Shell(cluster) as shell:
        privacy.close(shell, cluster, [f"{workdir}/new.0123456789", f"{workdir}/repos"], **keys)


def test_on_the_cluster_only_perfsweeps_folders_change(tmp_path):
    make(top := tmp_path / "a b", "-old.abcdef0123/c1-b1-a1/log", "data.2024010100/x", f"repos/{KEY}/HEAD")
    names = "new.0123456789 -old.abcdef0123 repos . data.2024010100"
    close(top, is_current=False)
    assert modes(top, names) == "700 700 700 755 755"
    close(top, GROUP, is_current=False)
    assert modes(top, names) == "2750 700 700 755 755"
    close(top, GROUP)
    assert modes(top, names) == "2750 2750 3770 755 755"
    with pytest.raises(ClusterError, match="set `group` to one that"):
        close(top, "$(no) such")
    close(top)
    assert modes(top, names) == "2700 2700 2700 755 755"


def test_a_repos_of_the_users_own_keeps_its_mode(tmp_path):
    make(tmp_path, "repos/mine.git/HEAD", f"repos/{KEY}/HEAD")
    close(tmp_path)
    assert modes(tmp_path / "repos", f". mine.git {KEY}") == "755 755 700"
