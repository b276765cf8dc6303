"""Run the real Claude Code and Codex with a temporary home, a dummy key and only loopback.

`make test` installs both hosts. Their transcripts embed the vendors' prompts: never commit one.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from hosts import mock_api

HOST_BIN_DIRECTORY = Path(__file__).parent / "node_modules/.bin"
MOCK_URL = f"http://127.0.0.1:{mock_api.PORT}"
CODEX_CONFIG = f"""model_provider = "mock"

# Otherwise Codex waits ten seconds for an upload before it exits.
[analytics]
enabled = false

[model_providers.mock]
name = "mock"
base_url = "{MOCK_URL}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""


@dataclass
class HostResult:
    """The output of one host process, and the bodies of its model requests."""

    status: int
    stdout: str
    stderr: str
    requests: list

    def get_request_text(self, index=-1):
        """Return all the text of one request."""
        return "\n".join(mock_api.iter_strings(self.requests[index]))

    def get_listing_text(self):
        """Return the skill listing of the first request that has one."""
        for text in mock_api.iter_strings(self.requests):
            if match := re.search(r"(?s)(?:with the Skill tool:|# Available skills)\n(.*)", text):
                end_pattern = r"\n### |\n\n(?!- )|</system-reminder>|</skills_instructions>"
                return re.split(end_pattern, match[1])[0].strip()
        return ""

    def get_listing(self):
        """Return the listing as {name: description}."""
        return dict(re.findall(r"(?m)^- (\S+?)(?: \(\S+\))?(?:: (.*))?$", self.get_listing_text()))


class AgentHome:
    """A home directory with a git project in it, in which hosts run."""

    def __init__(self, path):
        assert (HOST_BIN_DIRECTORY / "claude").exists(), "install the hosts with `make hosts`"
        self.path = Path(path)
        self.project = self.path / "project"
        self.project.mkdir(parents=True, exist_ok=True)
        node_directory = Path(shutil.which("node")).parent
        search_path = [HOST_BIN_DIRECTORY, Path(sys.executable).parent, node_directory]
        self.environment = {
            "PATH": os.pathsep.join([*map(str, search_path), "/usr/bin", "/bin"]),
            "HOME": str(self.path),
            "SKILLWINNOW_HOME": str(self.path / "skillwinnow"),
            "HF_HOME": os.environ["HF_HOME"],
            "HF_HUB_OFFLINE": "1",
            "ANTHROPIC_BASE_URL": MOCK_URL,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "MOCK_KEY": "dummy",
        }
        subprocess.run(["git", "init", "-q"], cwd=self.project, env=self.environment, check=True)

    def run_command(self, *command, script=(), directory=None):
        """Run `command` in the project or in `directory`. `mock_api` describes `script`."""
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        shell = ["sh", "-c", 'ip link set lo up && exec env -i "$@"', "sh", *variables]
        process = subprocess.run(
            [*unshare, *shell, sys.executable, mock_api.__file__],
            input=json.dumps({"command": list(map(str, command)), "script": list(script)}),
            cwd=directory or self.project,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return HostResult(**json.loads(process.stdout))

    def run_claude(self, prompt, *flags, **options):
        """Run one prompt with no tool approved in advance, so a permission prompt is a refusal."""
        command = ["claude", "-p", prompt, "--permission-mode", "manual", *flags]
        result = self.run_command(*command, **options)
        assert result.status == 0, result.stdout + result.stderr
        return result

    def run_codex(self, prompt, *flags, **options):
        """Run one prompt in Codex's default sandbox, which is read-only."""
        config_path = self.path / ".codex/config.toml"
        if not config_path.exists():
            config_path.parent.mkdir(exist_ok=True)
            config_path.write_text(CODEX_CONFIG)
        result = self.run_command("codex", "exec", *flags, prompt, **options)
        assert result.status == 0, result.stdout + result.stderr
        return result


def call_tool(name, tool_input, pattern=None):
    """Return a scripted reply that calls a tool."""
    return {"tool": name, "input": tool_input} | ({"pattern": pattern} if pattern else {})


def call_codex_shell(command, pattern=None):
    """Return a scripted reply that runs `command`. Codex reaches the shell through JavaScript."""
    code = f"text(await tools.exec_command({{cmd: `{command}`, yield_time_ms: 30000}}))"
    return call_tool("exec", code, pattern)
