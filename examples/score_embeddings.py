"""Score vectors that came from anywhere, and find the rows that look mislabelled."""

from sklearn.datasets import load_digits

from skbert import DiscriminabilityScorer

X, y = load_digits(return_X_y=True)
for criterion in ("ratio", "silhouette", "knn", "h_score", "logme"):
    print(f"{criterion:<12}{DiscriminabilityScorer(criterion).score(X, y):.3f}")

y[100] = 9  # it is a 4
print(DiscriminabilityScorer().worst_samples(X, y, n=3).round(2).to_string(index=False))
