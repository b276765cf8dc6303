import pytest
import yaml


@pytest.fixture
def write_package(tmp_path):
    """Write a complete package under `tmp_path / root`, and return its directory."""

    def write(name, version="1.0.0", root="skills", namespace="team", **fields):
        directory = tmp_path / root / namespace / name / version
        directory.mkdir(parents=True)
        manifest = {"name": name, "version": version, "input_schema": {}, "output_schema": {}}
        manifest |= {"description": f"Weigh, wrap and label {name} parcels."} | fields
        (directory / "manifest.yaml").write_text(yaml.safe_dump({"skill": manifest}))
        (directory / "main.py").write_text("raise SystemExit('loading must not run this')\n")
        return directory

    return write
