"""Hermes."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, override

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import read_text
from skillwinnow.library.hosts.base import Host, Root, UsageRecord
from skillwinnow.library.hosts.settings import get_setting, read_lock_file, read_settings


class Hermes(Host):
    name = "Hermes"
    directory_name = ".hermes"
    home_variable = "HERMES_HOME"
    search_depth = 10
    settings_file = "config.yaml"
    job_file_pattern = "cron/jobs.json"
    max_description_length = 60
    has_pins = True
    has_switches = True
    disabled_list_keys = ("skills", "disabled")

    @override
    def find_extra_roots(self, projects: Sequence[Path]) -> list[Root]:
        settings = self.load_settings(projects)
        return self.expand_roots(get_setting(settings, "skills", "external_dirs", default=[]))

    @override
    def read_installed_skills(self, root: Path) -> dict[str, str]:
        installers = read_lock_file(root / ".hub/lock.json", "Hermes's hub")
        with suppress(InputError):
            for line in read_text(root / ".bundled_manifest").split():
                installers[line.partition(":")[0]] = self.name
        return installers

    @override
    def read_usage(self) -> dict[str, UsageRecord]:
        records = get_setting(read_settings(self.home / "skills" / ".usage.json"), default={})
        return {name: _parse_usage_record(record) for name, record in records.items()}


def _parse_usage_record(record: Any) -> UsageRecord:
    try:
        last_used = datetime.fromisoformat(
            get_setting(record, "last_used_at", default="")
        ).timestamp()
    except ValueError:
        last_used = None
    return UsageRecord(last_used, pinned=get_setting(record, "pinned", default=False))
