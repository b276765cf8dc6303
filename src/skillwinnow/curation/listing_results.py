"""What each host's listing and each plugin costs. Token counts are estimates for one request."""

from msgspec import Struct

from skillwinnow.library.hosts.entries import Origin


class ListingSize(Struct, frozen=True):
    entries: int
    characters: int
    tokens: int
    truncated: int  # entries whose description is cut or dropped


class ListingGroup(Struct, kw_only=True):
    """The entries of one plugin, or of one other origin."""

    origin: Origin
    plugin: str
    before: ListingSize
    after: ListingSize


class ListingForecast(Struct, kw_only=True):
    """One host's listing before and after a plan."""

    host: str
    summary: str
    recorded: bool  # whether `before` comes from a transcript
    budget: int | None  # characters
    before: ListingSize
    after: ListingSize
    groups: list[ListingGroup]  # by descending tokens before the plan
    truncated: dict[str, str]  # each cut description as the model gets it before the plan


class PluginReport(Struct, kw_only=True):
    """The components, cost and use of one installed plugin."""

    host: str
    key: str  # NAME@MARKETPLACE
    name: str
    enabled: bool
    skills: int
    commands: list[str]
    agents: list[str]
    mcp_servers: list[str]
    mcp_tools: list[str]  # those that the transcripts name
    hooks: list[str]  # events
    other_components: list[str]
    tokens: int  # its listing entries, its agents' descriptions and its MCP tools' names
    tokens_after: int  # under the plan; freed room lengthens the remaining descriptions
    runs: int  # the logged runs of its host
    calls: int  # of its skills and commands
    agent_calls: int | None  # None if the transcripts do not show them
    mcp_calls: int | None
    disable_command: str  # empty if the host has none
    advice: str = ""  # for an unused plugin that the plan does not disable

    @property
    def total_calls(self) -> int:
        return self.calls + (self.agent_calls or 0) + (self.mcp_calls or 0)
