"""The entry point. Importing these registers the task, its method, its models and its source."""

from bootvit_tracking import loss, task
from bootvit_tracking.data import sprites
from bootvit_tracking.model import settings

__all__ = ["loss", "settings", "sprites", "task"]
