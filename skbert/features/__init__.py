"""The scikit-learn transformers."""

from skbert.features._bert_layer import BertLayerFeaturizer

__all__ = ["BertLayerFeaturizer"]
