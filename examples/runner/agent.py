"""A mock command-line agent, with no model: it runs the skill that best fits the words
of the request, breaking ties at random, and writes the result to answer.txt."""

import json
import os
import random
import runpy
import sys
from pathlib import Path

words = set(sys.stdin.read().lower().split())
skills = sorted(Path(".claude/skills").glob("*/SKILL.md"))
random.Random(os.environ["SEED"]).shuffle(skills)
best = max(skills, key=lambda file: len(words & set(file.read_text().lower().split()))).parent

call = {"type": "tool_use", "name": "Skill", "input": {"skill": best.name}}
print(json.dumps({"type": "assistant", "message": {"content": [call]}}))
rows = Path("amounts.csv").read_text().split()[1:]
Path("answer.txt").write_text(str(runpy.run_path(str(best / "script.py"))["answer"](rows)))
