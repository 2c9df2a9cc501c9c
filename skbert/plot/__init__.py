"""Pictures of skbert's results, as ``…Display`` classes in scikit-learn's manner."""

try:
    import matplotlib
except ImportError as error:
    raise ImportError(
        "skbert.plot needs matplotlib. Install it with: pip install 'matplotlib>=3.10'"
    ) from error

from skbert.plot._confidence import CoverageDisplay, ReliabilityDisplay
from skbert.plot._cost import LayerCostDisplay
from skbert.plot._embeddings import EmbeddingCorrelationsDisplay, NormByFrequencyDisplay
from skbert.plot._layers import AnisotropyDisplay, LayerCKADisplay, LayerCorrelationsDisplay
from skbert.plot._leaderboard import LeaderboardDisplay
from skbert.plot._mix import MixWeightsDisplay
from skbert.plot._scores import LayerScoreDisplay
from skbert.plot._separation import DiscriminabilityDisplay
from skbert.plot._words import AnalogyDisplay, NearestWordsDisplay, WordProjectionDisplay

__all__ = [
    "AnalogyDisplay",
    "AnisotropyDisplay",
    "CoverageDisplay",
    "DiscriminabilityDisplay",
    "EmbeddingCorrelationsDisplay",
    "LayerCKADisplay",
    "LayerCorrelationsDisplay",
    "LayerCostDisplay",
    "LayerScoreDisplay",
    "LeaderboardDisplay",
    "MixWeightsDisplay",
    "NearestWordsDisplay",
    "NormByFrequencyDisplay",
    "ReliabilityDisplay",
    "WordProjectionDisplay",
]
