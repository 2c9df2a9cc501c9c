"""The parts of the neural estimators' docstrings that they share."""

import inspect
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARTS = {
    "class_weight": """
        class_weight : "balanced", dict or None, default=None
            Multiplies ``sample_weight``. With several labels a row, "balanced" acts on each.
            It moves ``predict`` and ``decision_function``; ``predict_proba`` keeps the true rates.
        """,
    "fitted_classes": """
        classes_ : ndarray
        proba_offsets_ : ndarray of shape (n_classes,) or None
            With ``class_weight``, what ``predict_proba`` adds to each class's or label's logit,
            before the softmax or the sigmoid, so that the probabilities follow the true rates.
        """,
    "training": """
        weight_decay : float, default=0.0
            Decoupled, as in AdamW. Biases, norms, embedding tables and the mix are exempt.
        early_stopping : bool, default=False
            Hold out some rows, stop when their loss stops falling, and keep the best weights.
        validation_fraction : float, default=0.1
            The share held out for that, stratified by class.
        patience : int, default=2
            The number of epochs without a better loss that ends the fit.
        checkpoint : path or None, default=None
            A folder to write each epoch to. The same parameters, data and seed resume from it.
        callbacks : list or None, default=None
            skorch callbacks.
        device : str, default="auto"
            A torch device. "auto" takes CUDA or MPS where present.
        random_state : int, RandomState or None, default=0
            Seeds the first weights, the order of the rows, dropout and the hold-out.
        verbose : bool or "auto", default="auto"
            Show a progress bar. "auto" does so on a terminal or in a notebook, after a few seconds.
        """,
    "mix_rate": """
        mix_learning_rate : float or "auto", default="auto"
            The mix's own rate. "auto" is 0.5 / √steps, and at most 0.1.
        """,
    "encoder": """
        layer : int, default=-1
            The encoder is cut to this many blocks. A negative number counts from the end.
        mix : {None, "softmax", "free"}, default=None
            Read a learned mix of layers 0 to ``layer``, not the last of them alone.
        concat_embedding : bool, default=False
            Put the embedding output beside it. Under "cls" pooling that is a constant.
        layer_decay : float, default=1.0
            Each block's rate is this times that of the block above. The embeddings come last.
        freeze : int, default=0
            Leave this many of the lowest blocks as they are, and the embeddings under them.
        lr_schedule : {"constant", "linear", "cosine"}, default="linear"
            How the rates fall after the warm-up. The last two reach 0 at ``max_epochs``. An
            ``LRScheduler`` among the ``callbacks`` replaces this schedule and the warm-up.
        warmup : float, default=0.1
            The share of all steps over which the rates rise from 0.
        accumulate : int, default=1
            Batches in each step of the optimiser.
        prefix, max_length, long_texts, revision
            As in :class:`BertLayerFeaturizer`.
        precision : {"float32", "bfloat16", "float16"}, default="float32"
            Mixed precision, meant for a GPU. The weights stay float32.
        learning_rate : float or "auto", default="auto"
            AdamW's rate for the top block. "auto" follows the rows, the depth and the width.
        """,
    "one_task": """
        head_learning_rate : float, "auto" or None, default="auto"
            "auto" rises and falls with ``learning_rate``; for a random head it is 0.003. None is
            ``learning_rate``.
        embedding_learning_rate : float, "auto" or None, default="auto"
            The rate of the table of tokens. None is that of the other embeddings, which
            ``learning_rate`` and ``layer_decay`` give. "auto" is four times that above layer 0.
        batch_size : int or "auto", default="auto"
            "auto" is 16, 32 or 64, by the number of rows.
        max_epochs : int or "auto", default="auto"
            "auto" is 1 to 6, and more for fewer rows.
        head_init : {"probe", "random"}, default="probe"
            "probe" starts the head from a standardised linear model on the frozen states.
        loss : {"auto", "head", "contrastive"}, default="auto"
            "contrastive" draws the vectors of a class together, as SetFit does, and then fits the
            head again. "auto" takes it for classes of few rows.
        head_weight_decay : float, "auto" or None, default="auto"
            "auto" makes the head forget its probe in a long fit. None is ``weight_decay``, as is
            "auto" for a random head.
        dropout : float, default=0.0
            Before the head.
        encoder_dropout : bool, default=False
            True turns on the dropout of the encoder's configuration, which is slower on a CPU.
        max_grad_norm : float or None, default=1.0
            Clip the gradient to this length.
        sparse_updates : bool, default=True
            A step moves only the tokens that it has read, as in ``torch.optim.SparseAdam``.
        group_by_length : bool, default=True
            Put texts of like length in a batch.
        """,
    "fitted_auto": """
        learning_rate_, head_learning_rate_, embedding_learning_rate_, head_weight_decay_ : float
            The values used, with "auto" resolved.
        batch_size_, max_epochs_, pooling_, loss_
            Likewise.
        """,
    "fitted": """
        net_ : skorch.NeuralNet
            Its ``module_`` is the trained torch module.
        history_ : skorch.history.History
            A dict for each epoch: ``train_loss``, ``dur``, and with early stopping ``valid_loss``.
        best_epoch_ : int or None
            With early stopping, the epoch whose weights were kept, counted from 1.
        """,
    "fitted_mix": """
        mix_weights_ : ndarray of shape (n_layers,)
            Set with ``mix``. Their sizes sum to 1.
        mix_gamma_ : float
            The scale that multiplies them.
        """,
    "fitted_encoder": """
        layer_ : int
            The number of blocks held.
        revision_ : str
            The version of the model that training started from.
        max_length_ : int
        """,
}


def with_shared_docs(estimator: _Class) -> _Class:
    """Fill in the ``{placeholders}`` of a class's docstring."""
    text = inspect.cleandoc(estimator.__doc__ or "")
    for name, part in _PARTS.items():
        text = text.replace(f"{{{name}}}", inspect.cleandoc(part))
    estimator.__doc__ = text
    return estimator
