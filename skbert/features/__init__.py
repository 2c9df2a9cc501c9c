"""The scikit-learn transformers."""

from skbert.features._bert_layer import BertLayerFeaturizer, with_default_featurizer
from skbert.features._bert_span import BertSpanFeaturizer, span_batches
from skbert.features._column_encoder import ColumnEncoder
from skbert.features._columns import check_columns, check_input_features, record_columns
from skbert.features._frozen import FrozenFeaturizer
from skbert.features._layer_mix import LayerMixTransformer
from skbert.features._ngrams import TokenizedRows, TokenNgramVectorizer
from skbert.features._output import wants_table
from skbert.features._siamese import SiameseFeaturizer
from skbert.features._tags import TextInputMixin

__all__ = [
    "BertLayerFeaturizer",
    "BertSpanFeaturizer",
    "ColumnEncoder",
    "LayerMixTransformer",
    "SiameseFeaturizer",
    "TokenNgramVectorizer",
]
