"""An HTTP relay, for tests of what a store sends to CouchDB and of how it takes the answers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event

import urllib3


class Relay(ThreadingHTTPServer):
    """Stands between a store and CouchDB. It notes the requests, and lets a test act on each answer."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.target, self.url, self.paths = target, f"http://127.0.0.1:{self.server_port}", []
        self.on_answer = None

    def count(self, ending):
        return sum(path.endswith(ending) for path in self.paths)


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        relay, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.paths.append(self.path)
        answer = urllib3.request(
            self.command, relay.target + self.path, body=body, headers=dict(self.headers), timeout=60
        )
        status, data = (relay.on_answer and relay.on_answer(self.path)) or (answer.status, answer.data)
        try:
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # The test has killed the client, or let it time out.

    do_GET = do_PUT = do_POST = forward

    def log_message(self, *arguments):
        pass


@contextmanager
def held(relay, ending, action):
    """Runs the action on another thread, and keeps its first such answer from it until the block ends."""
    arrived, released = Event(), Event()

    def hold(path):
        if path.endswith(ending) and not arrived.is_set():
            arrived.set()
            released.wait()

    relay.on_answer = hold
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(action)
        try:
            assert arrived.wait(60)
            yield future
        finally:
            released.set()
    future.result()
