"""Match the hosts' own records of pins and last uses to a library's skills."""

from collections.abc import Iterator

from skillwinnow.library.hosts.base import Host, UsageRecord
from skillwinnow.library.hosts.on_demand import SEARCH_SKILL_NAME
from skillwinnow.library.hosts.protocols import LibraryView
from skillwinnow.library.hosts.registry import HOSTS


def read_host_pins(library: LibraryView) -> set[str]:
    """Return the names of the skills that the user pinned in a host, and of the search skills."""
    return {skill.name for skill in library if skill.path.name == SEARCH_SKILL_NAME} | {
        name
        for host in HOSTS
        if host.has_pins
        for name, record in _match_usage_records(library, host)
        if record.pinned
    }


def read_last_uses(library: LibraryView) -> Iterator[tuple[str, str, float]]:
    """Yield (skill, host, POSIX time) for each last use in a host's own counters."""
    for host in HOSTS:
        for name, record in _match_usage_records(library, host):
            if record.last_used is not None:
                yield name, host.name, record.last_used


def _match_usage_records(library: LibraryView, host: Host) -> Iterator[tuple[str, UsageRecord]]:
    if not any(root.host is host for root in library.host_scan.roots):
        return
    if not (records := host.read_usage()):
        return
    unkeyed_names = set()
    for name, installations in library.installations.items():
        for installation in installations:
            if installation.root.host is not host:
                continue
            if (key := host.get_usage_key(installation)) is None:
                unkeyed_names.add(name)
            elif key in records:
                yield name, records[key]
    if unkeyed_names:
        for key, record in records.items():
            for skill in library.find_namesakes(key):
                if skill.name in unkeyed_names:
                    yield skill.name, record
