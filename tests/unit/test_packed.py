"""An artifact is passed on only if all of it has been searched for the run's secrets."""

import base64
import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.testclient import TestClient
from stored import finished, keep, plan_of

from perfsweep import home
from perfsweep.remote.packed import write_searched
from perfsweep.remote.secrets import RunSecrets
from perfsweep.site.app import create_site

SECRETS = RunSecrets({"KEY": "Zq81-the-value"}, dict)
CLEAN, LEAKY = b'{"env": "nothing"}\n' * 9, b'{"env": "Zq81-the-value"}\n' * 9


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data)
    return file.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        (member := tarfile.TarInfo("a")).size = len(data)
        tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


def written(folder, data, secrets=SECRETS):
    return write_searched(io.BytesIO(data), folder / "file", secrets), (folder / "file").read_bytes()


@given(st.lists(st.sampled_from([gzip.compress, bz2.compress, lzma.compress, zipped, tarred]), max_size=4))
def test_a_secret_is_found_under_any_layers_and_a_clean_file_is_untouched(tmp_path, layers):
    clean, leaky = CLEAN, LEAKY
    for pack in layers:
        clean, leaky = pack(clean), pack(leaky)
    assert written(tmp_path, clean) == (True, clean)
    is_served, kept = written(tmp_path, leaky)
    assert is_served == (layers in ([], [gzip.compress]))
    if is_served:
        assert (gzip.decompress(kept) if layers else kept) == b'{"env": "[secret KEY]"}\n' * 9


@pytest.mark.parametrize(
    "data",
    [
        b"\x28\xb5\x2f\xfd\0zstd",
        LEAKY.decode().encode("utf-16"),
        gzip.compress(CLEAN)[:-9],
        zipped(CLEAN)[:-9],
        zipped(b"\0\1"),
        CLEAN * 9_000 + gzip.compress(LEAKY),
        *(base64.encodebytes(b" " * shift + LEAKY[:26]) for shift in (0, 1, 2, 42)),
        base64.b64encode(gzip.compress(LEAKY)),
        LEAKY.hex().encode(),
    ],
    ids=len,
)
def test_what_cannot_be_cleared_is_withheld_only_if_there_is_a_secret(tmp_path, data):
    assert written(tmp_path, data) == (False, data)
    assert written(tmp_path, data, RunSecrets({}, dict)) == (True, data)


@pytest.mark.parametrize(
    ("secrets", "noted", "is_served"),
    [(["KEY"], {"withheld": ["a.gz"]}, False), (["KEY"], {"withheld": []}, True), (["KEY"], {}, False), ([], {}, True)],
)
def test_a_withheld_file_is_neither_linked_nor_served(secrets, noted, is_served):
    files = {"a.gz": gzip.compress(CLEAN), "a.txt": CLEAN}
    facts = {"artifacts": {"home": dict.fromkeys(files, 1)} | noted}
    keep(finished(plan_of(secrets=secrets), lambda *_: 1.0, blocks=1, facts=facts))
    (folder := home.run_folder("r") / "jobs/j1/1/artifacts").mkdir(parents=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    site = TestClient(create_site(None))
    page = site.get("/runs/r/").text
    assert ('artifacts/a.gz"' in page, "could not be cleared" not in page) == (is_served, is_served)
    statuses = [site.get(f"/runs/r/jobs/j1/1/artifacts/{name}").status_code for name in files]
    assert (statuses, 'artifacts/a.txt"' in page) == ([200 if is_served else 403, 200], True)


def test_an_earlier_releases_text_is_served_without_the_credentials_in_its_settings():
    plan = plan_of(params={"db": "postgresql://me:Zq81abc@db/x"})
    keep(finished(plan, lambda *_: 1.0, blocks=1, facts={"artifacts": {"home": {"a.txt": 1}}}))
    (folder := home.run_folder("r") / "jobs/j1/1/artifacts").mkdir(parents=True)
    (folder / "a.txt").write_bytes(b"caf\xe9 Zq81abc\r\n")
    reply = TestClient(create_site(None)).get("/runs/r/jobs/j1/1/artifacts/a.txt")
    assert reply.content == b"caf\xe9 [secret PASSWORD]\r\n"
