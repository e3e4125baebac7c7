"""A webhook on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prefect.blocks.notifications import CustomWebhookNotificationBlock


@contextmanager
def receiving(statuses=()):
    """Saves the block custom-webhook/test, and gives the list of messages. It first answers with `statuses`."""
    messages, replies = [], list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = replies.pop(0) if replies else 200
            if status == 200:
                messages.append(message)
            self.send_response(status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address, form = f"http://127.0.0.1:{server.server_port}/", {"subject": "{{subject}}", "body": "{{body}}"}
        CustomWebhookNotificationBlock(name="test", url=address, json_data=form).save("test", overwrite=True)
        yield messages
        server.shutdown()
