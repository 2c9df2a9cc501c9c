"""Data to try skbert on."""

from skbert.datasets._demo import load_demo

__all__ = ["load_demo"]
