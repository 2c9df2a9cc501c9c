"""Download the emotion corpus, and write the sample that the other scripts read.

Usage: python emotion_sample.py DATA_FOLDER
"""

import sys
from pathlib import Path

from sklearn.model_selection import train_test_split

from skbert.datasets import fetch_emotion

(folder,) = map(Path, sys.argv[1:])
corpus = fetch_emotion("train")
sample, _ = train_test_split(corpus, train_size=8964, stratify=corpus.label, random_state=0)
folder.mkdir(parents=True, exist_ok=True)
sample.to_csv(folder / "emotion-8964.csv", index=False, mode="x")
