from typing import Any, Self

import numpy as np
from sklearn.linear_model import Ridge

from skbert.utils.export_steps import LinearModel
from skbert.utils.target import Task


class Float64Ridge(Ridge):
    """scikit-learn's ``Ridge``, fitted in float64 also where the features are float32.

    ``Ridge`` casts the target to the type of the features. An encoder's vectors are float32, which
    cannot tell apart targets with a large offset, such as timestamps. The searches use this class
    for regression. It has the parameters and the attributes of ``Ridge``.

    Examples
    --------
    >>> import numpy as np
    >>> from skbert import Float64Ridge
    >>> X = np.array([[0], [1]], dtype=np.float32)
    >>> Float64Ridge(1e-6).fit(X, [1e9, 1e9 + 1]).predict(X).round(2).tolist()
    [1000000000.0, 1000000001.0]
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model as ``Ridge`` does."""
        return super().fit(X.astype(np.float64) if hasattr(X, "astype") else X, y, sample_weight)

    def __skbert_export__(self) -> LinearModel:
        return LinearModel(Task.REGRESSION, self.coef_, self.intercept_)
