"""Finds a secret's value in the environment, or else in the Prefect Secret block that is named after it."""

import json
import os
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from urllib.parse import quote

from cryptography.fernet import Fernet, InvalidToken
from prefect.blocks.system import Secret
from prefect.settings import PREFECT_SERVER_DATABASE_CONNECTION_URL
from sqlalchemy import JSON, NullPool, create_engine, make_url, text
from sqlalchemy.exc import DBAPIError

from perfsweep.errors import InputError
from perfsweep.plan.plan import Plan
from perfsweep.remote.secrets import check_secret

#: Such a server starts empty. What the user saved without a server is in Prefect's own database.
on_temporary_server = ContextVar("on_temporary_server", default=False)

_DATA = text(
    "SELECT data FROM block_document JOIN block_type ON block_type.id = block_type_id "
    "WHERE block_type.slug = 'secret' AND block_document.name = :name"
).columns(data=JSON)
_KEY = text("SELECT value FROM configuration WHERE key = 'ENCRYPTION_KEY'").columns(value=JSON)


def find_secret(name: str) -> str:
    if value := os.environ.get(name):
        return value
    block = name.lower().replace("_", "-").strip("-")
    with suppress(ValueError):
        return str(Secret.load(block, _sync=True).get())  # type: ignore[call-arg, union-attr]
    if on_temporary_server.get() and (saved := _saved_without_a_server(block, name)):
        return str(saved.get())
    raise InputError(
        f"The secret {name} has no value. Export {name} where perfsweep runs, "
        f"or save a Prefect Secret block called `{block}`."
    )


def _saved_without_a_server(block: str, name: str) -> Secret[str] | None:
    """Only reads. A server on that database would migrate it, and would not start if a newer Prefect had done so."""
    url = readable = make_url(PREFECT_SERVER_DATABASE_CONNECTION_URL.value())
    if url.get_backend_name() != "sqlite":
        readable = url.set(drivername="postgresql+psycopg")
    elif Path(file := url.database or "").is_file():
        # Unless it is told that the file will not change, even a reader sets up a write-ahead log.
        how = {"mode": "ro"} if Path(f"{file}-wal").exists() else {"immutable": "1"}
        readable = url.set(drivername="sqlite", database=f"file:{quote(file)}", query=how | {"uri": "true"})
    else:
        return None
    try:
        with create_engine(readable, poolclass=NullPool).connect() as database:
            if not (data := database.scalar(_DATA, {"name": block})):
                return None
            key = os.environ.get("PREFECT_SERVER_ENCRYPTION_KEY") or os.environ.get("ORION_ENCRYPTION_KEY")
            return Secret(**json.loads(Fernet(key or database.scalar(_KEY)["fernet_key"]).decrypt(data)))
    except (DBAPIError, InvalidToken, TypeError, ValueError) as error:
        why = error.orig if isinstance(error, DBAPIError) else "PREFECT_SERVER_ENCRYPTION_KEY is not its key"
        raise InputError(
            f"The Secret block `{block}` cannot be read from {url} ({why}). Export {name} where perfsweep runs."
        ) from None


def secrets_of(plan: Plan) -> dict[str, str]:
    return {name: check_secret(name, find_secret(name)) for name in plan.sweep.secrets}
