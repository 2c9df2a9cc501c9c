"""The lines by which a model search tells its user how it is getting on."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from skbert.model_selection._budget import Budget
from skbert.utils.progress import is_shown

_MAX_SILENCE = 12.0


class Progress:
    """``doing`` names the present work, such as "scoring tuned/bert/2"."""

    def __init__(self, verbose: bool | str, budget: Budget) -> None:
        self.doing = "reading the rows"
        self._is_shown, self._budget, self._last = is_shown(verbose), budget, time.monotonic()

    def say(self, text: str) -> None:
        if self._is_shown:
            self._last = time.monotonic()
            shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
            print(f"{self._budget.elapsed:5.0f} s {shown}\n", end="", file=sys.stderr, flush=True)

    @contextmanager
    def never_silent(self) -> Iterator[None]:
        """Meanwhile, say what is being done whenever nothing has been said for a while."""
        has_ended = threading.Event()

        def watch() -> None:
            while self._is_shown and not has_ended.wait(_MAX_SILENCE / 20):
                if time.monotonic() - self._last >= _MAX_SILENCE:
                    self.say(f"        still {self.doing}")

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            has_ended.set()
            watcher.join()
