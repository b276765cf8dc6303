import pytest
from hosts.harness import AgentHome

from skillwinnow.models.embeddings import load_static_embedder


@pytest.fixture
def home(private_home, monkeypatch):
    """A home for the real hosts, which the in-process API also discovers."""
    load_static_embedder()  # download it, because hosts and their hooks have no network
    agent_home = AgentHome(private_home)
    monkeypatch.chdir(agent_home.project)
    return agent_home
