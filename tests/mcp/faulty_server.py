"""A stdio MCP server of protocol 2025-06-18 that pages its tools and fails on request."""

import json
import os
import sys
import time

names = ["echo", "fail", "reject", "crash", "freeze", "ignore", "status", "toggle", "malformed"]
cancelled_ids = []
print("starting with", sys.argv[1:], os.environ.get("API_KEY"), file=sys.stderr)
print("a banner that is not JSON:", sys.argv[1:], flush=True)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def list_tools(cursor):
    start = int(cursor or 0)
    tools = [
        {"name": name, "description": f"Use to {name} {sys.argv[1:]}", "inputSchema": SCHEMA}
        for name in names[start : start + 2]
    ]
    return {"tools": tools} | ({"nextCursor": str(start + 2)} if start + 2 < len(names) else {})


def call_tool(request_id, name, arguments):
    result = {"content": [{"type": "text", "text": arguments.get("text", "")}]}
    match name:
        case "fail":
            result |= {"isError": True, "structuredContent": {"reason": "quota"}}
        case "reject":
            return send(id=request_id, error={"code": -32602, "message": "bad text", "data": [1]})
        case "crash":
            os._exit(1)
        case "freeze":
            time.sleep(60)
        case "ignore":
            return None
        case "status":
            result["structuredContent"] = {"pid": os.getpid(), "cancelled": len(cancelled_ids)}
        case "toggle":
            names[:] = sorted({*names} ^ {arguments["text"]})
            send(method="notifications/tools/list_changed")
        case "malformed":
            result = {"content": 7}
    return send(id=request_id, result=result)


SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
for line in sys.stdin:
    request = json.loads(line)
    request_id, parameters = request.get("id"), request.get("params", {})
    match request["method"]:
        case "initialize":
            result = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "faulty", "version": "1"},
            }
            send(id=request_id, result=result)
        case "tools/list":
            send(id=request_id, result=list_tools(parameters.get("cursor")))
        case "tools/call":
            call_tool(request_id, parameters["name"], parameters.get("arguments", {}))
        case "notifications/cancelled":
            cancelled_ids.append(parameters["requestId"])
        case _ if request_id is not None:
            send(id=request_id, error={"code": -32601, "message": "unknown method"})
