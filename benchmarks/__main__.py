"""The entry point: `python -m benchmarks NAME`."""

import pkgutil
import sys

import typer

# Name: (function or Typer app, summary). Only the selected command's module is imported.
COMMANDS = {
    "Benchmarks": {
        "curation-real": ("curation_real:main", "Plans for public logs."),
        "curation-simulated": ("curation_simulated:main", "Plans scored by simulators."),
        "curation-calibration": ("curation_calibration:main", "Coverage and false findings."),
        "curation-speed": ("curation_speed:main", "Time and memory of curate."),
        "ablation": ("ablation:main", "Plans without each tuned parameter."),
        "overlap": ("overlap:main", "Duplicate detection."),
        "sharpen": ("sharpen:main", "Routing after descriptions are rewritten."),
        "routing": ("routing:main", "Routing accuracy."),
        "routing-fit": ("routing_fit:main", "Fit and cross-validate the router's coefficients."),
        "routing-hook": ("routing_hook:main", "Recall, silence and time of the hook index."),
        "routing-speed": ("routing_speed:main", "Latency of the router and the MCP tools."),
        "offer": ("offer:main", "Size and coverage of offers."),
        "gateway": ("gateway:main", "The MCP gateway against FastMCP."),
        "trials": ("trials:main", "Gain per rollout of trial."),
        "verify": ("verify:main", "Error rates and cost of verify."),
        "alarms": ("alarms:main", "False alarms and detection delay of watch."),
        "admit": ("admit:main", "Latency of admit."),
        "year": ("year:main", "A simulated year under three policies."),
        "runtime": ("runtime:main", "Overhead of a skill call."),
        "research-assistant": ("research_assistant:main", "Token use of the example agent."),
        "live-model": ("live_model:main", "Smoke test against a real model server."),
        "listing": ("listing:main", "Predicted against real listings of Claude Code and Codex."),
        "ingest": ("ingest:main", "Throughput of the log readers."),
        "formats": ("formats:main", "The log readers on samples of each format."),
        "changes": ("changes:main", "Time of apply, rollback and trial variants."),
        "report": ("report:main", "Time of the report, explain and health."),
    },
    "Data, simulators and baselines": {
        "convert": ("converters.commands:main", "Build a public data set from its repository."),
        "world": ("simulators.commands:world", "The sampling agent."),
        "retrieval-world": ("simulators.commands:retrieval_world", "The retrieval agent."),
        "text-world": ("simulators.commands:text_world", "The agent on real request text."),
        "workflow-world": ("simulators.commands:workflow_world", "The workflow agent."),
        "baselines": ("baselines:main", "The plan of a simple rule."),
    },
}


def create_app(selected_name=None):
    """Build the command line, with placeholders for all commands except `selected_name`."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for panel, commands in COMMANDS.items():
        for name, (target, summary) in commands.items():
            if name != selected_name:
                app.command(name, help=summary, rich_help_panel=panel)(lambda: None)
                continue
            command = pkgutil.resolve_name(f"benchmarks.{target}")
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, help=summary)
            else:
                app.command(name)(command)
    return app


def main(arguments):
    selected_name = next((word for word in arguments if not word.startswith("-")), None)
    try:
        create_app(selected_name)(arguments, prog_name="python -m benchmarks")
    except FileNotFoundError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main(sys.argv[1:])
