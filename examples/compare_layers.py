"""Draw how alike the layers of a small encoder are, and list a word's neighbours."""

from skbert import geometry, plot
from skbert.datasets import load_demo

model = "google/bert_uncased_L-2_H-128_A-2"
print(geometry.nearest_words(model, ["joy"], layer="table", n_neighbors=5))
plot.LayerCKADisplay(geometry.layer_cka(model, load_demo().text)).plot().figure_.savefig("cka.png")
