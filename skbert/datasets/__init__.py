"""Readers for users' files, example data sets, and the input table for multi-task models."""

from skbert.datasets._conll import read_conll
from skbert.datasets._demo import load_demo
from skbert.datasets._emotion import fetch_emotion
from skbert.datasets._stack import stack_tasks
from skbert.tables import TableChunk, inputs_of, labels_of, read_table, read_table_in_chunks

__all__ = [
    "TableChunk",
    "fetch_emotion",
    "inputs_of",
    "labels_of",
    "load_demo",
    "read_conll",
    "read_table",
    "read_table_in_chunks",
    "stack_tasks",
]
