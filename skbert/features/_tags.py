from sklearn.utils import Tags


class TextInputMixin:
    """Tell scikit-learn that an estimator takes strings."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        # An estimator without ``pairs`` always reads a table.
        tags.input_tags.one_d_array = not getattr(self, "pairs", True)
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = []
        return tags
