import numpy as np
import torch
from skorch.callbacks import Callback


class Interrupt(Callback):
    """Press Ctrl-C in the first batch of an epoch, or at its end."""

    def __init__(self, epoch, at_end=False):
        self.epoch, self.at_end = epoch, at_end

    def on_batch_end(self, net, **step):
        if len(net.history) == self.epoch and not self.at_end:
            raise KeyboardInterrupt

    def on_epoch_end(self, net, **datasets):
        if len(net.history) == self.epoch:
            raise KeyboardInterrupt


class Record(Callback):
    """Note the first weights, the epochs that ran, and each batch with its rates."""

    def on_train_begin(self, net, **data):
        self.first_ = {k: v.clone() for k, v in net.module_.state_dict().items()}
        self.epochs_, self.batches_, self.rates_ = [], [], []

    def on_batch_end(self, net, batch, training, **step):
        if training:
            self.batches_.append(batch)
            self.rates_.append([group["lr"] for group in net.optimizer_.param_groups])

    def on_epoch_end(self, net, **datasets):
        self.epochs_.append(len(net.history))


def weights_of(estimator):
    return torch.cat([p.detach().flatten() for p in estimator.net_.module_.parameters()]).numpy()


def sequences(seed, n_rows=60, shape=(8,)):
    """Three classes, told by a shift of the first feature (of layer 2, where there are layers)."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    X = [rng.normal(size=(rng.integers(1, 9), *shape)).astype(np.float32) for _ in y]
    for item, label in zip(X, y, strict=True):
        (item if len(shape) == 1 else item[:, 2])[:, label] += 2
    return X, y
