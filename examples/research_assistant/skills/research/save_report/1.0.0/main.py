import os
import re
from pathlib import Path


def execute(payload, context):
    directory = Path(os.environ.get("RESEARCH_REPORTS") or context.data / "reports")
    directory.mkdir(parents=True, exist_ok=True)
    parts = [
        f"# {escape_markdown(payload['title'])}",
        *map(escape_markdown, payload["paragraphs"]),
        payload["table"],
    ]
    # Only letters and digits, so that a title cannot escape the directory.
    stem = "-".join(re.findall(r"[^\W_]+", payload["title"].lower()))[:60] or "report"
    path, number = directory / f"{stem}.md", 1
    while True:
        try:
            with path.open("x", encoding="utf-8") as file:  # Fails on existing files and links.
                file.write("\n\n".join(filter(None, parts)) + "\n")
            return {"name": path.name, "path": str(path.absolute())}
        except FileExistsError:
            number += 1
            path = directory / f"{stem}-{number}.md"


def escape_markdown(text):
    return re.sub(r"[\\<>\[\]*_`#]", r"\\\g<0>", " ".join(text.split()))
