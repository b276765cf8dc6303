"""Simulated agents whose skills have known effects. `base.Simulator` is their interface."""

from .retrieval_world import RetrievalWorld
from .text_world import TextWorld
from .workflow_world import WorkflowWorld
from .world import World

SIMULATORS = {
    "world": World,
    "retrieval-world": RetrievalWorld,
    "text-world": TextWorld,
    "workflow-world": WorkflowWorld,
}

__all__ = ["SIMULATORS", "RetrievalWorld", "TextWorld", "WorkflowWorld", "World"]
