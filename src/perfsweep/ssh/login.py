"""Signs in with the user's keys, each offered once. Never prompts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import paramiko

from perfsweep.errors import ClusterError
from perfsweep.ssh.config import Hop
from perfsweep.ssh.keys import Key, keys_for
from perfsweep.ssh.refusals import NAME_THE_KEY, USE_OPENSSH

_log = logging.getLogger("paramiko.login")
_log.setLevel(logging.INFO)
_log.addHandler(logging.NullHandler())
_log.propagate = False

_USE_A_MASTER = "Set `transport: openssh` in the cluster file, and keep a ControlMaster connection open."


def sign_in(transport: paramiko.Transport, hop: Hop) -> None:
    notes: list[str] = []
    with _disconnects(transport) as reasons:
        try:
            _offer_keys(transport, hop, notes)
        except paramiko.AuthenticationException:
            # A server that sends us away says why. A line that is cut, or a node that is still booting, does not.
            if not reasons:
                raise ConnectionResetError("it hung up during the login") from None
            cure = NAME_THE_KEY if "authentication failures" in reasons[0] else USE_OPENSSH
            notes.append(f'the server hung up with "{reasons[0]}"')
            raise ClusterError(f"Cannot sign in as {hop}: {'; '.join(notes)}. {cure}") from None


def _offer_keys(transport: paramiko.Transport, hop: Hop, notes: list[str]) -> None:
    """Raises AuthenticationException only when the connection has ended."""
    offered = set()
    for key in keys_for(hop, notes):
        if key.blob in offered:
            continue
        signatures = transport.server_extensions.get("server-sig-algs")  # type: ignore[attr-defined]
        if "rsa" in key.kind and signatures and b"rsa-sha2" not in signatures:
            # Paramiko would close the connection.
            notes.append(f"{key.label} is an RSA key, and the server takes none of paramiko's RSA signatures")
            continue
        offered.add(key.blob)
        offer = _Offer(key)
        try:
            wanted = transport.auth_publickey(hop.user, offer)
        except paramiko.BadAuthenticationType as error:
            raise ClusterError(f"{hop} takes no keys, only {', '.join(error.allowed_types)}. {_USE_A_MASTER}") from None
        except paramiko.AuthenticationException:
            notes.append(f"{key.label} {'could not sign' if offer.unsigned else 'was refused'}")
            if not transport.is_active():
                raise
            continue
        if transport.is_authenticated():
            return
        if "publickey" not in wanted:
            raise ClusterError(f"{hop} also wants {', '.join(wanted)}, such as a one-time password. {_USE_A_MASTER}")
        notes.append(f"{key.label} was accepted, but the server also wants {' or '.join(wanted)}")
    if not offered:
        # For a server that knows the user from the network. Not first, as ssh does: paramiko repeats its
        # service request with each try, and some servers hang up on the second.
        with suppress(paramiko.BadAuthenticationType):
            transport.auth_none(hop.user)
        if transport.is_authenticated():
            return
    raise ClusterError(
        f"Cannot sign in as {hop}: {'; '.join(notes) or 'there is no key file, and no key in an agent'}. "
        "Check `user` and `key_file`, or add the key with ssh-add. "
        f"Does ssh get in, as with a password, Kerberos or a hardware key? {_USE_A_MASTER}"
    )


class _Offer(paramiko.PKey):
    """A key as paramiko takes it. It sends an empty signature as it is, where an exception would end the connection."""

    #: Paramiko 5.0 reads it. A certificate is already in the key's own blob.
    public_blob = None

    def __init__(self, key: Key) -> None:
        self._key = key
        self.unsigned = False

    def get_name(self) -> str:
        return self._key.kind

    def asbytes(self) -> bytes:
        return self._key.blob

    def sign_ssh_data(self, data: bytes, algorithm: str | None = None) -> paramiko.Message:
        signature = self._key.sign(data, algorithm or self._key.kind)
        self.unsigned = not signature
        return paramiko.Message(signature)


@contextmanager
def _disconnects(transport: paramiko.Transport) -> Iterator[list[str]]:
    """The reasons that the server gives for disconnecting. Paramiko tells them only to its log."""
    reasons: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.thread == transport.ident and record.getMessage().startswith("Disconnect"):
            reasons.append(record.getMessage().partition(": ")[2])
        return True

    transport.set_log_channel(_log.name)
    _log.addFilter(note)
    try:
        yield reasons
    finally:
        _log.removeFilter(note)
