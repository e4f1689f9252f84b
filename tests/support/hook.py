"""A loopback webhook, saved as a Prefect notification block."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prefect.blocks.notifications import CustomWebhookNotificationBlock


class _Receive(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.messages.append(message)
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receive)
        self.messages, self.status, self.block = [], 200, f"ops-{uuid.uuid4().hex[:8]}"

    @property
    def subjects(self):
        return [message["subject"] for message in self.messages]

    def save(self):
        url = f"http://127.0.0.1:{self.server_port}/private-path"
        data = {"subject": "{{subject}}", "body": "{{body}}"}
        CustomWebhookNotificationBlock(name="ops", url=url, json_data=data).save(self.block)
        return self


@contextmanager
def serving_hook():
    with Hook() as hook:
        threading.Thread(target=hook.serve_forever, args=[0.01], daemon=True).start()
        yield hook
        hook.shutdown()
