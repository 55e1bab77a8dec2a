"""Tasks: each supplies batches and named metrics."""

from bootvit.tasks.base import TASKS, Task
from bootvit.tasks.classification import Classification

__all__ = ["TASKS", "Classification", "Task"]
