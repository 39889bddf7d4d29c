"""The API. `python -m example_suite.chat.server MODEL_FOLDER PORT` serves a model behind it."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.send_response_only(204 if self.path == "/health" else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response_only(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.send_delta({"role": "assistant", "content": ""})
        for token in self.server.generate(asked["messages"], asked["max_tokens"]):
            self.send_delta({"content": token})
        self.send_delta({}, finish_reason="length")
        self.send_event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def send_delta(self, delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        self.send_event(json.dumps({"object": "chat.completion.chunk", "choices": [choice]}))

    def send_event(self, data):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, generate, port):
        """`generate(messages, count)` yields the text of so many tokens."""
        super().__init__(("127.0.0.1", port), Handler)
        self.generate = generate


if __name__ == "__main__":
    from .engine import Engine

    Server(Engine(sys.argv[1]).generate, int(sys.argv[2])).serve_forever()
