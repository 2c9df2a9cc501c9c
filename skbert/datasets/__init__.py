"""Data to try skbert on, and the table that several tasks share."""

from skbert.datasets._demo import load_demo
from skbert.datasets._stack import stack_tasks

__all__ = ["load_demo", "stack_tasks"]
