"""The cookie with which Prefect's UI lets a browser into the site."""

import subprocess
import sys
import time

from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from perfsweep.site.password import RequirePassword, ShareSignIn

PAGE = PlainTextResponse("page")


def cookie():
    reply = TestClient(ShareSignIn(PAGE, "me:secret", "/")).get("/", auth=("me", "secret"))
    return reply.headers["Set-Cookie"].partition(";")[0]


def status(cookie, password="me:secret"):
    return TestClient(RequirePassword(PAGE, password)).get("/", headers={"Cookie": cookie.encode()}).status_code


def test_it_ends_after_twelve_hours_and_cannot_renew_itself(monkeypatch):
    copy, began = cookie(), time.time()
    assert not TestClient(ShareSignIn(PAGE, "me:secret", "/")).get("/", headers={"Cookie": copy}).cookies
    for hours, expected in ((11.9, 200), (12.1, 401)):
        monkeypatch.setattr(time, "time", lambda hours=hours: began + hours * 3_600)
        assert status(copy) == expected


def test_it_ends_with_the_password_and_a_damaged_one_is_refused():
    copy = cookie()
    name = copy.partition("=")[0]
    assert status(copy, "me:changed") == 401
    assert {status(each) for each in (copy[:-4], f"{name}=", f"{name}=é.é.é", f"{name}=in")} == {401}


def test_the_password_alone_does_not_make_it():
    code = f"import runpy; print(runpy.run_path({__file__!r})['cookie']())"
    elsewhere = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert status(elsewhere.strip()) == 401
