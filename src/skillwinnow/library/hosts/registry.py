"""The supported hosts, in order of precedence."""

from skillwinnow.library.hosts.base import Host
from skillwinnow.library.hosts.claude_code import ClaudeCode
from skillwinnow.library.hosts.codex import Codex
from skillwinnow.library.hosts.copilot import Copilot
from skillwinnow.library.hosts.cursor import Cursor
from skillwinnow.library.hosts.gemini_cli import GeminiCli
from skillwinnow.library.hosts.hermes import Hermes
from skillwinnow.library.hosts.openclaw import OpenClaw
from skillwinnow.library.hosts.opencode import OpenCode

HOSTS: list[Host] = [
    ClaudeCode(),
    Codex(),
    GeminiCli(),
    Cursor(),
    OpenClaw(),
    Hermes(),
    OpenCode(),
    Copilot(),
]


def get_host(name: str) -> Host:
    """Return the registered host called `name`."""
    return next(host for host in HOSTS if host.name == name)
