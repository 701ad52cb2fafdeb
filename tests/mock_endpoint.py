"""An OpenAI-compatible server on loopback whose every response is the test's to choose."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BROKEN_OFF = 206  # With this status, the connection closes before the body is whole.


def completion(content, calls=(), finish="stop"):
    message = {"role": "assistant", "content": content}
    message["tool_calls"] = [
        {"id": f"id{n}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for n, (name, arguments) in enumerate(calls)
    ] or None
    usage = {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}


@contextlib.contextmanager
def serving(respond, models=("only",)):
    """Yields the base URL. `respond(body, headers)` gives a status and a JSON body, or a list of events."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200, {"data": [{"id": name} for name in models]})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send(*respond(body, self.headers))

        def send(self, status, body):
            is_stream = isinstance(body, list)
            text = "".join(f"data: {json.dumps(e)}\n\n" for e in body) if is_stream else json.dumps(body)
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            self.send_header("Content-Length", str(len(text) + (status == BROKEN_OFF)))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
