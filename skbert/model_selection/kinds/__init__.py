"""The kinds of model that ``ModelSearchCV`` compares. Each is a class in a file of its own."""

from skbert.model_selection.kinds._blend import Blend
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._kind import Kind
from skbert.model_selection.kinds._ngrams import Ngrams
from skbert.model_selection.kinds._tuned import Tuned

# They are tried in this order, which is the cheapest first.
KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Ngrams, Frozen, Blend, Tuned)}
