"""A stand-in for a language model: an OpenAI-compatible chat server on the loopback interface."""

import json
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


def create_message(reply):
    """Convert an answer's text, or a tool's name and arguments, to an assistant message."""
    if isinstance(reply, str):
        return {"role": "assistant", "content": reply}
    function = {"name": reply[0], "arguments": json.dumps(reply[1])}
    call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = create_message(self.server.generate_reply(request))
        is_streamed = request.get("stream")
        choice = {
            "index": 0,
            "delta" if is_streamed else "message": message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        completion = {
            "id": uuid.uuid4().hex,
            "object": "chat.completion.chunk" if is_streamed else "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [choice],
        }
        body = json.dumps(completion)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_streamed else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if is_streamed else body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve_model(generate_reply):
    """Serve `generate_reply(request)`, and yield the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        server.generate_reply = generate_reply
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
