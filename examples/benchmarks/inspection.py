"""Measure abstaining, explaining and labelling. cleanlab is the peer for wrong labels."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import parser, read, timed

import skbert
from skbert.export._folder import open_export
from skbert.inspection import explain, rows_to_label, suspect_labels
from skbert.inspection._documents import documents_of

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# The training file, its development file, the columns, and the most rows that are used.
SETS = {
    "clinc": ("clinc-10shot", "clinc-dev", "text", "label", None),
    "emotion": ("emotion-train", "emotion-dev", "text", "label", 2000),
    "tickets": ("tickets-train", "tickets-dev", "summary", "issueType", None),
}
LIMITS = {
    "any": {},
    "n-grams": {"kinds": ["ngrams"]},
    "no block": {"kinds": ["tuned"], "max_latency_ms": 1.5},
}


def off_topic(arguments):
    others = read(arguments.data, "clinc-out-of-scope").text.tolist()
    for name in arguments.sets:
        train, test, text, label, n_rows = SETS[name]
        train, texts = (
            read(arguments.data, train)[:n_rows],
            read(arguments.data, test)[text].tolist(),
        )
        for limit, options in LIMITS.items():
            search = skbert.ModelSearchCV(time_limit=arguments.time_limit, **options)
            seconds, _ = timed(partial(search.fit, train[text].tolist(), train[label]))
            model = search.best_estimator_
            own, far = model.off_topic_score(texts), model.off_topic_score(others)
            print(f"{name}, {limit}: {search.best_name_}, found in {seconds:.0f} s")
            print(f"  rejected with 95% kept: {np.mean(far > np.quantile(own, 0.95)):.3f}")
            print(f"  its threshold keeps {np.mean(own <= 1):.3f}, rejects {np.mean(far > 1):.3f}")
            in_int8(model, texts[:300] + others[:300])
            added_latency(model, texts[:200])
            removal(model, texts[:100])


def in_int8(model, texts):
    with tempfile.TemporaryDirectory() as name:
        skbert.export_onnx(model, Path(name, "int8"), quantize="int8")
        found = open_export(Path(name, "int8")).abstain_reason(texts)
    print(f"  int8 gives the same reason for {np.mean(found == model.abstain_reason(texts)):.3f}")


def added_latency(model, texts):
    def median_seconds(functions):
        seconds = [[timed(partial(run, [text]))[0] for run in functions] for text in texts]
        return np.median(seconds, axis=0)

    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        skbert.save(model, Path(name, "model"))
        ruled, plain = (skbert.load(Path(name, "model")) for _ in range(2))
        plain.set_params(off_topic=None)
        for folder, each in (("ruled", ruled), ("plain", plain)):
            skbert.export_onnx(each, Path(name, folder))
        with_rule, without = (open_export(Path(name, k), threads=1) for k in ("ruled", "plain"))

        def answer(rows):
            return with_rule.decide(with_rule.judge(rows)[0])

        for where, pair in (
            ("Python", (ruled.judge, plain.predict)),
            ("ONNX", (answer, without.predict)),
        ):
            more, less = median_seconds(pair)
            print(f"  {where}: {1000 * less:.2f} ms, and {more / less - 1:+.0%} with the detector")


def removal(model, texts):
    """How far the predicted class's probability falls without three words."""
    rng, words, before = np.random.default_rng(0), explain(model, texts), model.predict_proba(texts)
    shorter = {"top": [], "random": []}
    for row, document in enumerate(documents_of(model, texts)):
        weights = words.weight[words.row == row].to_numpy()
        for name, order in (
            ("top", np.argsort(-weights)),
            ("random", rng.permutation(len(weights))),
        ):
            shorter[name].append(
                document.without([document.words[k] for k in sorted(order[:3])])[0]
            )
    chosen = np.arange(len(texts)), before.argmax(axis=1)
    top, random = ((before - model.predict_proba(some))[chosen].mean() for some in shorter.values())
    print(
        f"  the probability falls by {top:.2f} without the top three words, {random:.2f} at random"
    )


def wrong_labels(arguments):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    for name in ("trec-train", "clinc-10shot"):
        df, found = read(arguments.data, name), []
        classes, codes = np.unique(df.label, return_inverse=True)
        for seed in range(arguments.repeats):
            rng = np.random.default_rng(seed)
            is_wrong = rng.permutation(len(df)) < 0.05 * len(df)
            y = (codes + is_wrong * rng.integers(1, len(classes), len(df))) % len(classes)
            search = skbert.ModelSearchCV(
                [MINILM], kinds=["ngrams", "frozen", "blend"], time_limit=40
            )
            ours = suspect_labels(search.fit(df.text, y), df.text, y).row.to_numpy()
            proba = search.cv_probabilities_.astype(float)
            flagged = np.flatnonzero(find_label_issues(y, proba, n_jobs=1))
            ranked, n = np.argsort(get_label_quality_scores(y, proba)), is_wrong.sum()
            lists = ours[: len(flagged)], flagged, ours[:n], ranked[:n]
            found.append([is_wrong[rows].mean() for rows in lists])
        print(
            "{}: among as many as cleanlab flags, {:.3f} against {:.3f}; among as many as are "
            "wrong, {:.3f} against {:.3f}".format(name, *np.mean(found, axis=0))
        )


def labelling(arguments):
    """Start from 100 random labels, and add 50 in each round."""
    bert = skbert.BertLayerFeaturizer(MINILM)
    recipe = make_pipeline(bert, StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    for name in ("trec", "hwu"):
        pool, test = (read(arguments.data, f"{name}-{part}") for part in ("train", "dev"))

        def fitted(rows, pool=pool):
            return clone(recipe).fit(pool.text[rows], pool.label[rows])

        at_random, curves = [], []
        for seed in range(arguments.repeats):
            order = np.random.default_rng(seed).permutation(len(pool))
            at_random.append(fitted(order[:1000]).score(test.text, test.label))
            rows, curve = order[:100], {}
            while len(rows) <= 1000:
                curve[len(rows)] = (model := fitted(rows)).score(test.text, test.label)
                left = np.setdiff1d(order, rows)
                rows = np.r_[
                    rows, left[rows_to_label(model, pool.text[left], 50, random_state=seed)]
                ]
            curves.append(list(curve.values()))
        means, goal = dict(zip(curve, np.mean(curves, axis=0), strict=True)), np.mean(at_random)
        needed = next((n for n, score in means.items() if score >= goal), "over 1,000")
        print(f"{name}: 1,000 random labels give {goal:.3f}, which {needed} chosen ones reach")
        print(f"  700 chosen ones give {means[700]:.3f}, and 1,000 give {means[1000]:.3f}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (off_topic, wrong_labels, labelling)}
    options = parser(__doc__, repeats=3)
    options.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    options.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    options.add_argument("--time-limit", type=float, default=120)
    arguments = options.parse_args()
    warnings.simplefilter("ignore")
    for case in arguments.cases:
        cases[case](arguments)
