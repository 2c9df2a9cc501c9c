import runpy

import numpy as np
from numpy.testing import assert_allclose

import skbert
from skbert.datasets import load_demo

X, Y = (column.to_numpy()[:90] for column in load_demo(return_X_y=True))
X = [text[:70] for text in X]
NEW = [*load_demo().text[100:130], "", "the train " * 80, "a <pad> b </s> c \N{SNOWMAN}"]
PAIRS, NEW_PAIRS = ([(a[:30], b[:30]) for a, b in zip(X, X[::-1], strict=True)], [])
NEW_PAIRS += [*zip(NEW, NEW[::-1], strict=True), (NEW[-2], NEW[-2] + "door"), (NEW[0], NEW[0])]
FLAGS = np.column_stack([label == Y for label in np.unique(Y)[:3]]).astype(int)
NUMBERS = np.array([1000.0 + 5 * len(text) + np.sin(k) for k, text in enumerate(X)])


def load(folder):
    return runpy.run_path(str(folder / "predict.py"))["Model"](folder)


def assert_exports(model, folder, new=NEW):
    """Compare on other texts than the export's own check does, and not through its code."""
    skbert.export_onnx(model, folder)
    exported = load(folder)
    if not hasattr(model, "predict"):
        assert_allclose(exported.predict(new), model.transform(new), atol=2e-5)
    elif exported.classes is None:
        assert_allclose(exported.predict(new), model.predict(new), rtol=1e-5, atol=1e-4)
    else:
        assert exported.classes == model.classes_.tolist()
        assert exported.predict(new).tolist() == model.predict(new).tolist()
        if hasattr(model, "predict_proba"):
            assert_allclose(exported.predict_proba(new), model.predict_proba(new), atol=1e-4)
    return exported
