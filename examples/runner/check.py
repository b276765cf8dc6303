"""Exit with 0 if the agent left the expected answer, and with 1 if not."""

import json
import sys
from pathlib import Path

answer = Path("answer.txt")
sys.exit(0 if answer.exists() and answer.read_text() == json.load(sys.stdin)["expect"] else 1)
