import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "gateway" / "main.py"


def test_example_removes_the_faulty_tools_and_improves_the_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLWINNOW_EMBEDDINGS", "none")
    output = subprocess.check_output([sys.executable, EXAMPLE, tmp_path / "demo"], text=True)
    assert set(re.findall(r"remove: (.+)", output)) == {"legacy.add_tax", "estimate_postage"}
    assert "verdict: pass" in output
    before, after = map(int, re.findall(r"(\d+)%", output))
    assert before < 80
    assert after == 100
