"""The entry point. Importing these registers the task, its method, its models and its source."""

from bootvit_tracking import loss, task
from bootvit_tracking.data import sprites
from bootvit_tracking.model import sizes

__all__ = ["loss", "sizes", "sprites", "task"]
