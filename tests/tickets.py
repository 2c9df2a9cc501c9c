"""A made-up table of tickets, whose team depends on both the words and the other columns."""

import numpy as np
import pandas as pd

TEXT = ["summary", "description"]
TOPICS = ["train", "coffee", "door"]
_WORDS = ["the", "my", "this", "your", "a", "is", "was", "not", "we", "you", "it", "to", "in", "of"]


def tickets(n_rows=240, seed=0):
    """The team is the topic's, except that one reporter's and the largest tickets go elsewhere."""
    rng = np.random.default_rng(seed)
    topic, points = rng.choice(TOPICS, n_rows), rng.integers(1, 40, n_rows) / 2
    reporter = rng.choice(["Ann", "Bo", "Cy", "007"], n_rows)
    points[rng.random(n_rows) < 0.1] = np.nan
    team = np.where(reporter == "007", "security", np.where(points > 16, "planning", topic))
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows) // 3, "D")
    table = {
        "date": days.strftime("%Y-%m-%d"),
        "summary": [" ".join([*rng.choice(_WORDS, 5), word]) for word in topic],
        "description": [" ".join(rng.choice(_WORDS, 6)) if k % 3 else None for k in range(n_rows)],
        "reporter": np.where(rng.random(n_rows) < 0.05, None, reporter),
        "points": points,
        "urgent": rng.random(n_rows) < 0.3,
        "team": team,
    }
    return pd.DataFrame(table)


def tasks(table):
    """Return the search's options and ``y``, for each kind of target."""
    is_train = table.summary.str.endswith("train")
    hours = 1e6 + 2 * table.points.fillna(0) + 20 * is_train
    lists = [["rail"] * a + ["rush"] * b for a, b in zip(is_train, table.urgent, strict=True)]
    return {
        "classes": ({}, table.team),
        "two classes": ({"class_weight": "balanced"}, is_train | (table.reporter == "007")),
        "labels": ({}, lists),
        "number": ({"task": "regression"}, hours.rename("hours")),
        "numbers": ({"task": "regression"}, np.column_stack([hours, table.urgent + is_train / 2])),
    }


def inputs(table):
    return table.drop(columns=["date", "team"])
