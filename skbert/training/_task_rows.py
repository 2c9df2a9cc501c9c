"""The order in which several tasks' rows are trained, and what each weighs."""

import numpy as np

from skbert.training._rows import Rows


class TaskRows(Rows):
    """Each item of ``X`` is a task's position and then its texts; ``y`` is (position, target)."""

    schedule: str
    task_weights: np.ndarray

    @property
    def tasks(self) -> np.ndarray:
        return self.y[:, 0].astype(int)

    def normalized_weights(self) -> np.ndarray:
        tasks = self.tasks
        return self.weights * np.bincount(tasks)[tasks] / np.bincount(tasks, self.weights)[tasks]

    def batches(self, size: int, rng: np.random.Generator | None) -> list[np.ndarray]:
        if rng is None:
            return super().batches(size, None)
        groups = [np.flatnonzero(self.tasks == task) for task in np.unique(self.tasks)]
        if self.schedule == "sum":
            longest = max(map(len, groups))
            cycles = np.array([_cycle(rows, longest, rng) for rows in groups])
            return [step.ravel() for step in np.split(cycles, range(size, longest, size), axis=1)]
        batches = [
            batch
            for rows in groups
            for batch in np.split(rng.permutation(rows), range(size, len(rows), size))
        ]
        if self.schedule == "proportional":
            return [batches[position] for position in rng.permutation(len(batches))]
        return batches

    def weights_of(self, rows: np.ndarray, *, training: bool) -> np.ndarray:
        """Make the mean over rows equal the weighted sum of the tasks' mean losses."""
        tasks = self.y[rows, 0].astype(int)
        among = tasks if training else self.tasks
        return (
            self.weights[rows] * self.task_weights[tasks] * len(among) / np.bincount(among)[tasks]
        )


def _cycle(rows: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    return np.concatenate([rng.permutation(rows) for _ in range(0, length, len(rows))])[:length]
