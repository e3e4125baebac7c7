"""Prefect's temporary server, on a socket that it is handed, for as long as its standard input stays open."""

import os
import socket
import sys
import threading

import uvicorn
from prefect.server.api.server import create_app


def serve(listener: socket.socket) -> None:
    server = uvicorn.Server(
        uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", timeout_graceful_shutdown=2)
    )

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run([listener])


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
