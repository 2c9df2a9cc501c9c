"""The scikit-learn transformers."""

from skbert.features._bert_layer import BertLayerFeaturizer
from skbert.features._layer_mix import LayerMixTransformer
from skbert.features._siamese import SiameseFeaturizer

__all__ = ["BertLayerFeaturizer", "LayerMixTransformer", "SiameseFeaturizer"]
