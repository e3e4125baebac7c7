"""The site's password, which is Prefect's."""

import base64
import hashlib
import hmac
import secrets
from contextlib import suppress

from itsdangerous import TimestampSigner
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOW = "Sign in with Prefect's password. Its part before the colon is the user's name.\n"
_COOKIE_SECONDS = 12 * 3_600
#: It never leaves this process, so a cookie is no help in guessing the password, and ends with the server.
_KEY = secrets.token_bytes(32)


class RequirePassword:
    """By HTTP Basic, or by the cookie that `ShareSignIn` gives."""

    def __init__(self, app: ASGIApp, password: str) -> None:
        self._app, self._password = app, password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and not self._is_signed_in(HTTPConnection(scope)):
            app = PlainTextResponse(_HOW, 401, {"WWW-Authenticate": 'Basic realm="perfsweep", charset="UTF-8"'})
        await app(scope, receive, send)

    def _is_signed_in(self, request: HTTPConnection) -> bool:
        if _has_password(request.headers, self._password):
            return True
        cookie = request.cookies.get(_cookie_name(request), "")
        return _signer(self._password).validate(cookie, max_age=_COOKIE_SECONDS)


class ShareSignIn:
    """For Prefect's API: a browser that has given the password there is not asked again by the site at `path`."""

    def __init__(self, app: ASGIApp, password: str, path: str) -> None:
        self._app, self._password, self._path = app, password, path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                name, value = _cookie_name(HTTPConnection(scope)), _signer(self._password).sign("in").decode()
                cookie = f"{name}={value}; Path={self._path}; HttpOnly; SameSite=Lax"
                MutableHeaders(scope=message).append("Set-Cookie", cookie)
            await send(message)

        is_signed_in = scope["type"] == "http" and _has_password(Headers(scope=scope), self._password)
        await self._app(scope, receive, send_with_cookie if is_signed_in else send)


def _has_password(headers: Headers, password: str) -> bool:
    """Prefect's UI takes the whole line in one field, so a person may paste it into either of the browser's two."""
    scheme, _, encoded = headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        given = base64.b64decode(encoded)
        readings = given, given.partition(b":")[2], given.removesuffix(b":")
        return scheme.lower() == "basic" and any(_is_same(each, password) for each in readings)
    return False


def _signer(password: str) -> TimestampSigner:
    return TimestampSigner(_KEY, salt=password, key_derivation="hmac", digest_method=hashlib.sha256)


def _cookie_name(request: HTTPConnection) -> str:
    """Cookies are shared between a host's ports, so the name tells two servers apart."""
    return f"perfsweep-{request.headers.get('Host', '').encode().hex()}"


def _is_same(given: bytes, secret: str) -> bool:
    return hmac.compare_digest(given, secret.encode())
