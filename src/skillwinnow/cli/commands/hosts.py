"""The `hosts` command."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from skillwinnow.cli.options import JsonOption, LibraryArgument, open_library
from skillwinnow.cli.output import print_json, print_line, print_table

if TYPE_CHECKING:
    from skillwinnow.curation.listing_results import PluginReport
    from skillwinnow.library import Library
    from skillwinnow.library.hosts import Listing
    from skillwinnow.library.hosts.listing_model import ListingModel

MAX_TRUNCATED_EXAMPLES = 3


def hosts_command(
    *,
    library_path: LibraryArgument = None,
    show_listing: Annotated[
        bool, Option("--listing", help="Print each listing as the model gets it.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what each agent lists on every request, and each plugin's cost and use."""
    from skillwinnow.library.hosts import find_log_directories, find_owners
    from skillwinnow.library.hosts.listing import build_listing_models, summarize_listing

    library = open_library(library_path)
    models = build_listing_models(library)
    listings = [summarize_listing(library, model) for model in models]
    skill_owners = find_owners(library)
    log_directories = find_log_directories(library)
    if as_json:
        document = {
            "skills": len(library),
            "hosts": listings,
            "plugins": _measure_plugins(library, models),
            "owned": skill_owners,
            "logs": log_directories,
        }
        if show_listing:
            document["listings"] = {model.host.name: _format_listing(model) for model in models}
        print_json(document)
    elif not listings:
        print_line(f"None of the hosts that skillwinnow knows loads these {len(library)} skills.")
    elif show_listing:
        print_line("\n\n".join(f"# {m.host.name}\n{_format_listing(m)}" for m in models))
    else:
        _print_listings(listings)
        _print_plugins(_measure_plugins(library, models))
        print_line(f"\n{len(library)} skills, of which other tools own {len(skill_owners)}.")
        print_line(f"Logs: {', '.join(map(str, log_directories)) or 'none found'}")


def _measure_plugins(library: Library, models: list[ListingModel]) -> list[PluginReport]:
    if not (models and library.host_scan.plugins):
        return []
    from skillwinnow.curation.plugin_reports import build_plugin_reports
    from skillwinnow.runs import read_runs

    return build_plugin_reports(library, read_runs(library=library), models)


def _format_listing(model: ListingModel) -> str:
    return "\n".join(
        f"{entry.text}[about {entry.placeholder_length:,} characters]"
        if entry.placeholder_length
        else entry.text
        for entry in model.current_entries
    )


def _print_listings(listings: list[Listing]) -> None:
    rows = [
        (
            listing.host,
            listing.skills,
            listing.hidden,
            f"{listing.tokens:,}",
            f"{listing.characters:,}",
            f"{listing.limit} (over)" if listing.over else listing.limit,
            "recorded" if listing.recorded else "predicted",
            "\n".join(map(str, listing.roots)),
        )
        for listing in listings
    ]
    header = ["host", "listed", "hidden", "tokens", "characters", "budget", "source", "roots"]
    print_table(header, rows)
    for listing in listings:
        if listing.omitted:
            print_line(f"\n{listing.host} omits {len(listing.omitted):,} to fit its budget.")
        if listing.truncated:
            counts = f"{len(listing.truncated):,} of {listing.entries:,} descriptions"
            print_line(f"\n{listing.host} cuts {counts}; --listing shows all. The model gets:")
            for name, description in list(listing.truncated.items())[:MAX_TRUNCATED_EXAMPLES]:
                print_line(f"  - {name}: {description}".removesuffix(": "))


def _print_plugins(reports: list[PluginReport]) -> None:
    if not reports:
        return
    from skillwinnow.curation.plugin_reports import describe_components, format_disable_instruction

    rows = [
        (
            report.name,
            report.host,
            report.skills,
            f"{report.tokens:,}" if report.enabled else "disabled",
            f"{report.total_calls:,}" if report.runs else "no logs",
            describe_components(report),
            format_disable_instruction(report) if report.enabled else "",
        )
        for report in reports
    ]
    print_line()
    header = ["plugin", "host", "skills", "tokens", "calls", "also supplies", "to disable"]
    print_table(header, rows)
