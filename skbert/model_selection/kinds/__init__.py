"""The kinds of model that ``ModelSearchCV`` compares. Each is a class in a file of its own."""

from skbert.model_selection.kinds._blend import Blend
from skbert.model_selection.kinds._columns import Columns, evidence_of
from skbert.model_selection.kinds._distilled import Distilled
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._joined import Joined
from skbert.model_selection.kinds._kind import Kind
from skbert.model_selection.kinds._ngrams import Ngrams
from skbert.model_selection.kinds._tuned import Tuned

# Without a time limit they are scored in this order, so a kind comes after those it is made of.
# Columns is not listed, because a search has it whenever its table has features.
KINDS: dict[str, type[Kind]] = {
    kind.name: kind for kind in (Ngrams, Frozen, Joined, Tuned, Blend, Distilled)
}
