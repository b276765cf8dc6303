"""Servers for the gateway benchmark: `tools FILE` or `proxy CONFIG`."""

import json
import sys
from pathlib import Path


def serve_tools(path):
    """Serve a tool list with as little work as possible, so that a proxy's overhead dominates."""
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tools", "version": "1"},
        },
        "tools/list": {"tools": json.loads(path.read_bytes())},
        "tools/call": {"content": [{"type": "text", "text": "done"}]},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"error": {"code": -32601, "message": "unknown method"}}
            if request["method"] in results:
                reply = {"result": results[request["method"]]}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


def serve_fastmcp(path):
    from fastmcp.server import create_proxy

    proxy = create_proxy(json.loads(path.read_bytes()), mode="legacy")  # the upstream's protocol
    proxy.run(show_banner=False, log_level="ERROR")


if __name__ == "__main__":
    mode, path = sys.argv[1], Path(sys.argv[2])
    if mode == "tools":
        serve_tools(path)
    else:
        serve_fastmcp(path)
