"""Run a host against a scripted mock of the Anthropic Messages and OpenAI Responses APIs.

`harness.AgentHome` starts this script in a network namespace that has only loopback. It reads
{"command": [...], "script": [...]} from standard input, and prints the command's result with the
body of every request. Each request that offers tools takes the next reply of the script:

- a string is the final text;
- {"tool", "input"} is a tool call. With "pattern", `@MATCH@` in the input is replaced by the
  pattern's first group in the request, so that the call depends on what the host sent.
"""

import itertools
import json
import re
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8080  # always free, because the namespace is private
TIMEOUT_SECONDS = 150
_ids = itertools.count(1)


def iter_strings(value):
    """Yield every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(item)


class MockServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, script):
        super().__init__(("127.0.0.1", PORT), RequestHandler)
        self.script = script
        self.requests = []

    def pop_reply(self, body):
        self.requests.append(body)
        offers_tools = body.get("tools") or "input" in body
        reply = self.script.pop(0) if self.script and offers_tools else "Done."
        if isinstance(reply, str) or "pattern" not in reply:
            return reply
        match = re.search(reply["pattern"], "\n".join(iter_strings(body)))
        if not match:
            return f"The request does not match {reply['pattern']}"
        return json.loads(json.dumps(reply).replace("@MATCH@", json.dumps(match[1])[1:-1]))


def iter_anthropic_events(reply, model):
    number = next(_ids)
    usage = {"input_tokens": 1000, "output_tokens": 10}
    if isinstance(reply, str):
        block, stop_reason = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": reply}
    else:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": reply["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply["input"])}
        stop_reason = "tool_use"
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


def iter_openai_events(reply, model):
    number = next(_ids)
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": content}
    else:
        item = {"type": "custom_tool_call", "call_id": f"call_{number}"}
        item |= {"name": reply["tool"], "input": reply["input"]}
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


class RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        endpoints = {"/v1/messages": iter_anthropic_events, "/v1/responses": iter_openai_events}
        iter_events = endpoints.get(self.path.partition("?")[0])
        if iter_events is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in iter_events(self.server.pop_reply(body), body.get("model")):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("a host must run in a network namespace that has only loopback")
    job = json.load(sys.stdin)
    server = MockServer(job["script"])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    process = subprocess.run(
        job["command"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    result = {"status": process.returncode, "stdout": process.stdout, "stderr": process.stderr}
    json.dump(result | {"requests": server.requests}, sys.stdout)


if __name__ == "__main__":
    main()
