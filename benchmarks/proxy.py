"""A TCP proxy on loopback that cuts, refuses or ignores connections. The tests and chaos.py put it before sshd."""

import socket
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Literal

from perfsweep.sandbox.cluster import Sandbox

Direction = Literal["up", "down"]


class Proxy:
    def __init__(self, target_port: int) -> None:
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.cuts = 0
        #: While set, bytes vanish and the connections stay open.
        self.silent = False
        self._refusing = False
        self._planned: dict[Direction, deque[int]] = {"up": deque(), "down": deque()}
        self._open: set[socket.socket] = set()

    def __enter__(self) -> "Proxy":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._open.add(self._listener)
        self.refuse(True)

    def known_hosts(self, sandbox: Sandbox, folder: Path) -> Path:
        """Writes a known_hosts that gives the sandbox's key to this port."""
        key = (sandbox.folder / "ssh/known_hosts").read_text().partition(" ")[2]
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {key}")
        return folder / "known_hosts"

    def cut(self, direction: Direction, after_bytes: int) -> None:
        """Cuts the connection after this many more bytes, counted from the cut before."""
        self._planned[direction].append(after_bytes)

    def refuse(self, refusing: bool) -> None:
        self._refusing = refusing
        if refusing:
            self._hang_up(*self._open)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self._open |= {client, server}
                if self._refusing:
                    self._hang_up(client, server)
                for ends in (("up", client, server), ("down", server, client)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, direction: Direction, source: socket.socket, sink: socket.socket) -> None:
        planned = self._planned[direction]
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65_536):
                if planned and planned[0] <= len(data):
                    self.cuts += 1
                    sink.sendall(data[: planned.popleft()])
                    break
                if planned:
                    planned[0] -= len(data)
                if not self.silent:
                    sink.sendall(data)
        self._hang_up(source, sink)

    def _hang_up(self, *ends: socket.socket) -> None:
        for end in ends:
            self._open.discard(end)
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
