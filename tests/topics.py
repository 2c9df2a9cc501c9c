"""Made-up texts in which one keyword decides the label, and texts about something else."""

import numpy as np

KEYWORDS = np.array(["train", "coffee", "door"])
_FILLERS = ["the", "my", "this", "your", "a", "is", "was", "not", "we", "you", "it", "to", "in"]
OFF_TOPIC = [
    "Quantum chromodynamics describes gluons binding quarks.",
    "Sauté onions until golden, then add turmeric and lentils.",
    "Parliament passed sweeping agricultural subsidies yesterday.",
    "SELECT name FROM customers WHERE balance > 1000;",
]


def keyword_texts(n_rows=150, seed=0, n_words=6):
    """Return the texts and their keywords, which stand anywhere among the fillers."""
    rng = np.random.default_rng(seed)
    labels = KEYWORDS[np.arange(n_rows) % 3]
    texts = [" ".join(rng.permutation([*rng.choice(_FILLERS, n_words), k])) for k in labels]
    return texts, labels


def with_noise(labels, share, seed=0):
    """Return labels of which ``share`` are wrong, and the positions of those."""
    rng, noisy = np.random.default_rng(seed), labels.copy()
    wrong = rng.permutation(len(labels))[: round(share * len(labels))]
    noisy[wrong] = [rng.choice(KEYWORDS[label != KEYWORDS]) for label in labels[wrong]]
    return noisy, wrong
