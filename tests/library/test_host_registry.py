import pytest

from skillwinnow import Library
from skillwinnow.library.hosts.base import Host
from skillwinnow.library.hosts.registry import HOSTS


class ToyHost(Host):
    name = "Toy"
    directory_name = ".toy"


@pytest.fixture
def toy_host(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    HOSTS.append(host := ToyHost())
    yield host
    HOSTS.remove(host)


def test_registered_host_loads_skills(toy_host, write_skill):
    write_skill("pdf", root=".toy/skills")
    library = Library.open(toy_host.home / "skills")
    assert [installation.host for installation in library.installations["pdf"]] == ["Toy"]
