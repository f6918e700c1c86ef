"""An HTTP server on loopback that keeps what is posted to it."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.daemon import eventually


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes
    status: int = 0


class Receiver:
    """`answer(post)` gives a status, or a status, headers and perhaps a body. It may block."""

    def __init__(self, answer=lambda post: 200, port=0, tls=None):
        self.answer = answer
        self.posts = []
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.receiver = self
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def taken(self, content_type):
        return [
            post
            for post in list(self.posts)
            if post.headers["Content-Type"] == content_type and 200 <= post.status < 300
        ]

    def events(self, **fields):
        events = (json.loads(post.body) for post in self.taken("application/json"))
        return [event for event in events if fields.items() <= event.items()]

    def wait_for_events(self, count=1, **fields):
        eventually(lambda: len(self.events(**fields)) >= count, explain=lambda: self.posts[-5:])
        return self.events(**fields)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        post = Post(self.path, dict(self.headers), body)
        self.server.receiver.posts.append(post)
        answer = self.server.receiver.answer(post)
        post.status, headers, *parts = answer if isinstance(answer, tuple) else (answer, {})
        content = b"".join(parts)
        self.send_response(post.status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
