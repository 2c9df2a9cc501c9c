"""Search the layers on real data: the emotion corpus, or the file that you name.

Usage: python emotion.py [FILE]. The corpus takes about ten minutes on two cores, once.
"""

import sys

from skbert import BertLayerFeaturizer, LayerSearchCV, plot
from skbert.datasets import fetch_emotion, read_table

table = read_table(sys.argv[1]) if sys.argv[1:] else fetch_emotion("train")
table = table.drop_duplicates("text")
search = LayerSearchCV(BertLayerFeaturizer(cache="user")).fit(table.text, table.label)
print(search.summary()[["layer", "score", "score_se"]].round(3), search.baselines_)
plot.LayerScoreDisplay.from_search(search).figure_.savefig("layers.png")
