"""The list of commands, grouped by task in the order of `skillwinnow --help`.

Each entry maps a command's name to its module in `skillwinnow.cli.commands` and a one-line
summary. The module defines the Typer function `NAME_command`, whose docstring is the command's
own help and whose return value is the exit status.
"""

COMMANDS_BY_TASK = {
    "Get started": {
        "demo": ("demo", "Curate a small library from simulated logs."),
        "check": ("check", "Find errors in skills, versions and dependencies."),
        "hosts": ("hosts", "Show where agents load skills from, and their listing budgets."),
    },
    "Learn from logs": {
        "ingest": ("ingest", "Store the runs of logs for later commands."),
        "catalog": ("catalog", "Extract a tool list from logs."),
        "profile": ("profile", "Show each skill's calls, failures and effect on success."),
        "health": ("health", "List failing, confused and mistriggered skills."),
        "explain": ("explain", "Explain a skill, a pair of skills or a plan."),
    },
    "Make and review a plan": {
        "curate": ("curate", "Propose what to keep, merge, down-weight or remove."),
        "choose": ("curate", "List a plan's candidates, or select another one."),
        "rewrite": ("rewrite", "Add merges, repairs and narrower triggers to a plan."),
        "report": ("report", "Render a plan as an HTML page or Markdown."),
    },
    "Test with your agent": {
        "verify": ("verify", "Test a plan against the current library."),
        "trial": ("trials", "Run experiments on the effects that logs leave uncertain."),
        "refine": ("trials", "Propose, trial and verify for several rounds."),
    },
    "Apply and undo": {
        "apply": ("changes", "Apply a plan, after a snapshot."),
        "rollback": ("changes", "Undo the last apply."),
        "restore": ("changes", "Restore one skill from the archive."),
        "history": ("changes", "List the applies and the archived skills."),
    },
    "Monitor": {
        "watch": ("monitoring", "Curate again when the library, success or tasks change."),
        "admit": ("monitoring", "Accept, merge or reject a new skill."),
    },
    "Route and run skills": {
        "route": ("route", "Rank the skills for a request."),
        "agent": ("route", "Answer a request with a language model and the skills."),
        "serve": ("route", "Serve the library to an MCP client."),
        "run": ("run", "Run one executable skill."),
        "chain": ("run", "Run, check, resume or replay a chain of skills."),
        "output": ("run", "Print a stored output."),
        "feedback": ("run", "Attach an outcome or a rating to a logged run."),
    },
    "Share skills": {
        "install": ("sharing", "Install skills from a directory or git URL, with a lock file."),
        "update": ("sharing", "Update installed skills within their version ranges."),
        "sync": ("sharing", "Install the Python requirements of packages."),
    },
    "Write skills": {
        "new": ("develop", "Create an executable skill."),
        "test": ("develop", "Run the skills' tests, examples and trigger requests."),
    },
}

COMMAND_MODULES = {
    name: module_name
    for commands in COMMANDS_BY_TASK.values()
    for name, (module_name, _) in commands.items()
}
