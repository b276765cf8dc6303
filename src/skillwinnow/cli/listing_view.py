"""Format what the hosts list before and after a plan, for the first screen of `curate`."""

from collections.abc import Sequence

from rich.cells import cell_len

from skillwinnow.cli.rendering import (
    collapse_whitespace,
    fit_to_width,
    get_line_width,
    truncate_words,
    wrap_text,
)
from skillwinnow.curation.listing_results import ListingForecast, ListingGroup, PluginReport
from skillwinnow.curation.plugin_reports import describe_unused_plugin, format_disable_instruction

MAX_GROUP_ROWS = 8
MAX_LABEL_WIDTH = 32
_ORIGIN_LABELS = {
    "personal": "your own",
    "project": "this project",
    "bundled": "bundled",
    "other": "other sources",
}


def format_listing_forecasts(
    forecasts: Sequence[ListingForecast], plugins: Sequence[PluginReport], max_height: int
) -> list[str]:
    """Tabulate the largest listing by plugin, in `max_height` lines if two rows fit in them."""
    if not forecasts:
        return []
    main, *others = forecasts
    details = [*_format_truncation(main), *_format_other_hosts(others), *_format_advice(plugins)]
    row_count = min(max(max_height - len(details) - 3, 2), MAX_GROUP_ROWS)
    return [*_format_table(main, plugins, row_count), *details, ""]


def _format_table(
    forecast: ListingForecast, plugins: Sequence[PluginReport], row_count: int
) -> list[str]:
    """Return a header, a total and up to `row_count` groups, the last of which sums the rest."""
    calls = {p.name: p.total_calls for p in plugins if p.host == forecast.host and p.runs}
    groups = forecast.groups
    visible = groups if len(groups) <= row_count else groups[: row_count - 1]
    source = "recorded" if forecast.recorded else "predicted"
    rows = [
        [f"{forecast.host} ({source})", "tokens per request", "entries", "calls" if calls else ""],
        _format_row("total", groups),
    ]
    for group in visible:
        label = f"plugin {group.plugin}" if group.plugin else _ORIGIN_LABELS[group.origin]
        rows.append(_format_row(label, [group], calls.get(group.plugin)))
    if remainder := groups[len(visible) :]:
        rows.append(_format_row(f"{len(remainder)} more", remainder))
    label_width = min(max(cell_len(row[0]) for row in rows), MAX_LABEL_WIDTH, get_line_width() - 42)
    return [
        f"{fit_to_width(label, label_width)}  {tokens:>18}  {entries:>13}  {call_count:>5}".rstrip()
        for label, tokens, entries, call_count in rows
    ]


def _format_row(label: str, groups: Sequence[ListingGroup], calls: int | None = None) -> list[str]:
    return [
        f"  {collapse_whitespace(label)}",
        _format_change(sum(g.before.tokens for g in groups), sum(g.after.tokens for g in groups)),
        _format_change(sum(g.before.entries for g in groups), sum(g.after.entries for g in groups)),
        "" if calls is None else f"{calls:,}",
    ]


def _format_change(before: int, after: int) -> str:
    return f"{before:,} -> {after:>5,}"


def _format_truncation(forecast: ListingForecast) -> list[str]:
    if not forecast.truncated:
        return []
    name = min(forecast.truncated, key=lambda name: (not forecast.truncated[name], len(name)))
    counts = f"Cut descriptions: {forecast.before.truncated:,} -> {forecast.after.truncated:,}"
    example = f"{name}: {forecast.truncated[name]}".removesuffix(": ")
    line = collapse_whitespace(f'{counts}. The model gets "{example}"')
    return [truncate_words(line, get_line_width())]


def _format_other_hosts(forecasts: Sequence[ListingForecast]) -> list[str]:
    parts = [f"{f.host}: {f.before.tokens:,} -> {f.after.tokens:,}" for f in forecasts]
    return wrap_text(f"Tokens per request in {'; '.join(parts)}.", max_lines=2) if parts else []


def _format_advice(plugins: Sequence[PluginReport]) -> list[str]:
    """Show how to disable the most expensive unused plugin that the plan leaves enabled."""
    if not (unused := [plugin for plugin in plugins if plugin.advice]):
        return []
    plugin = max(unused, key=lambda plugin: plugin.tokens_after)
    command = f"  {collapse_whitespace(format_disable_instruction(plugin))}"
    if len(unused) > 1:
        command += f"  # {len(unused) - 1} more: skillwinnow hosts"
    return [*wrap_text(describe_unused_plugin(plugin), max_lines=3), command]
