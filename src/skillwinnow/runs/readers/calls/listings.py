"""Parse the listing of skills in a system prompt."""

import re
from functools import lru_cache


@lru_cache(maxsize=16)  # consecutive sessions usually have the same listing
def parse_skill_listing(text: str) -> str:
    """Return the listed names, separated by newlines."""
    if "<available_skills>" in text:
        names = re.findall(r"<name>\s*([^<\s]+)\s*</name>", text.partition("<available_skills>")[2])
    else:
        section = re.split(r"\n#+ How to", text.rpartition("Available skills")[2])[0]
        names = re.findall(r"^- (\S+?)(?::\s|:?\r?$| \()", section, re.MULTILINE)
    return "\n".join(names)
