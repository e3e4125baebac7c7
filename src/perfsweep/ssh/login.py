"""Signs in with key files, certificates and the agent. Never prompts."""

import copy
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob, UnknownKeyType

from perfsweep.errors import ClusterError
from perfsweep.ssh.config import Hop
from perfsweep.ssh.hostkeys import CERTIFICATE

PASSPHRASE = "PERFSWEEP_SSH_PASSPHRASE"

_USE_OPENSSH = "Set `transport: openssh` in the cluster file, and keep a ControlMaster connection open."


def sign_in(transport: paramiko.Transport, hop: Hop) -> None:
    notes: list[str] = []
    with socket.socket(socket.AF_UNIX) as agent_socket:
        for name, key in _keys(hop, _agent_keys(hop, agent_socket), notes):
            try:
                still_wanted = transport.auth_publickey(hop.user, key)
            except paramiko.BadAuthenticationType as error:
                raise ClusterError(
                    f"{hop} takes no keys, only {', '.join(error.allowed_types)}. {_USE_OPENSSH}"
                ) from error
            except paramiko.AuthenticationException:
                if not transport.is_active():
                    raise ConnectionResetError(f"it hung up while {name} was offered") from None
                notes.append(f"{name} was refused")
                continue
            if transport.is_authenticated():
                return
            raise ClusterError(
                f"{hop} also wants {', '.join(still_wanted)}, such as a one-time password. {_USE_OPENSSH}"
            )
    raise ClusterError(
        f"Cannot sign in as {hop}: {'; '.join(notes) or 'there is no key file, and no key in an agent'}. "
        "Check `user` and `key_file`, or add the key with ssh-add. "
        f"Does the site use passwords or Kerberos? {_USE_OPENSSH}"
    )


def _keys(hop: Hop, agent: list[paramiko.AgentKey], notes: list[str]) -> Iterator[tuple[str, paramiko.PKey]]:
    """Named keys come first: a full agent could use up the few tries that a server allows."""
    unused = list(agent)
    for file in dict.fromkeys(filter(Path.is_file, hop.keys)):
        public = _public_parts([file, Path(f"{file}.pub"), Path(f"{file}-cert.pub")])
        twins = [key for key in unused if key.blob in public or key.asbytes() in public]
        unused = [key for key in unused if not any(key is twin for twin in twins)]
        for key in twins or _load(file, notes):
            for certified in _certified(key, [*hop.certificates, Path(f"{file}-cert.pub")]):
                yield f"the certificate of {file}", certified
            yield str(file), _as_offered(key)
    if not hop.keys_only:
        for key in unused:
            for certified in _certified(key, hop.certificates):
                yield f"the certificate of the agent's key {key.comment}", certified
            yield f"the agent's key {key.comment}", _as_offered(key)


def _load(file: Path, notes: list[str]) -> list[paramiko.PKey]:
    passphrase = os.environ.get(PASSPHRASE, "").encode() or None
    for password in (None, passphrase):
        try:
            key = paramiko.PKey.from_path(file, password)  # type: ignore[arg-type]
        except TypeError:
            # What cryptography raises for a locked key without a password.
            note = f"{file} has a passphrase (add it to the agent, or set {PASSPHRASE})"
        except (
            OSError,
            ValueError,
            UnsupportedAlgorithm,
            paramiko.SSHException,
            UnknownKeyType,
        ) as error:
            note = f"{file} cannot be {f'unlocked with {PASSPHRASE}' if password else f'read ({error})'}"
            break
        else:
            key.public_blob = None
            return [key]
    notes.append(note)
    return []


def _certified(key: paramiko.PKey, files: list[Path]) -> Iterator[paramiko.PKey]:
    for file in filter(Path.is_file, files):
        with suppress(ValueError):
            blob = PublicBlob.from_file(str(file))
            # A key is its type and its numbers, and a certificate holds those numbers as they are.
            if key.asbytes()[4 + len(key.get_name()) :] in blob.key_blob:
                twin = (
                    paramiko.AgentKey(key.agent, key.asbytes())
                    if isinstance(key, paramiko.AgentKey)
                    else copy.copy(key)
                )
                twin.public_blob = blob
                yield twin


def _as_offered(key: paramiko.PKey) -> paramiko.PKey:
    if isinstance(key, paramiko.AgentKey) and key.name.endswith(CERTIFICATE):
        # Left alone, paramiko offers the bare key inside an agent's certificate, which the server does not know.
        key.public_blob = PublicBlob(key.name, key.blob)  # type: ignore[assignment]
        key.inner_key = None  # type: ignore[attr-defined]
    return key


def _public_parts(files: list[Path]) -> set[bytes]:
    blobs = set()
    for file in files:
        with suppress(OSError, ValueError):
            blobs.add(PublicBlob.from_file(str(file)).key_blob)
    return blobs


def _agent_keys(hop: Hop, connection: socket.socket) -> list[paramiko.AgentKey]:
    # paramiko.Agent goes by $SSH_AUTH_SOCK alone, and so would ignore IdentityAgent.
    agent = AgentSSH()
    with suppress(OSError, paramiko.SSHException):
        connection.settimeout(30)
        connection.connect(hop.agent or "")
        agent._connect(connection)  # type: ignore[attr-defined]
    return list(agent.get_keys())
