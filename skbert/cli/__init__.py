"""The ``skbert`` command. It imports the library only once its arguments have been read."""

from skbert.cli._main import main

__all__ = ["main"]
