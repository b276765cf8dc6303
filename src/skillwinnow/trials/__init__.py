"""Run the user's agent on variants of a library, to measure what logs cannot."""

from skillwinnow.trials.experiment import Trial, trial
from skillwinnow.trials.results import Verification
from skillwinnow.trials.runners import Runner
from skillwinnow.trials.verification import verify

__all__ = ["Runner", "Trial", "Verification", "trial", "verify"]
