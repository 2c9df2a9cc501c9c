"""Time fine-tuning against transformers' Trainer, and the BiLSTM against a padded torch loop.

All contenders get the same rows, cut to 32 tokens, and the same batch size and number of steps.
Each time covers the whole fit: loading, tokenising and training.
"""

import tempfile
import warnings
from functools import partial

import numpy as np
import torch
import transformers
from timing import MODEL, parser, race, read
from torch import nn

from skbert import BertFineTuneClassifier, BertLayerFeaturizer, BiLSTMClassifier
from skbert.exceptions import TruncationWarning


def with_trainer(
    texts, y, layer, *, padding, by_length=False, name=MODEL, use_cpu=True, bf16=False
):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_hidden_layers=layer, num_labels=6
    )
    encoded = tokenizer(texts, truncation=True, max_length=32, padding=padding)
    rows = [
        {key: encoded[key][row] for key in encoded} | {"label": y[row]} for row in range(len(y))
    ]
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=16,
            num_train_epochs=1,
            learning_rate=2**-17,
            lr_scheduler_type="constant",
            optim="adamw_torch_fused",
            max_grad_norm=0,
            train_sampling_strategy="group_by_length" if by_length else "random",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            use_cpu=use_cpu,
            bf16=bf16,
        )
        collator = transformers.DataCollatorWithPadding(tokenizer)
        trainer = transformers.Trainer(model, arguments, collator, rows)
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()


def with_padded_loop(states, y):
    X = nn.utils.rnn.pad_sequence([torch.from_numpy(item) for item in states], batch_first=True)
    lengths, y = torch.from_numpy(states.lengths), torch.tensor(y)
    lstm = nn.LSTM(768, 384, 2, batch_first=True, dropout=0.2, bidirectional=True)
    head = nn.Sequential(nn.Dropout(0.2), nn.Linear(768, 6))
    optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()], 2**-11, fused=True)
    for rows in torch.randperm(len(X)).split(64):
        outputs = lstm(X[rows])[0]
        ahead = outputs[torch.arange(len(rows)), lengths[rows] - 1, :384]
        logits = head(torch.cat([ahead, outputs[:, 0, 384:]], dim=1))
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, y[rows]).backward()
        optimizer.step()


if __name__ == "__main__":
    options = parser(__doc__, repeats=3)
    options.add_argument("--rows", type=int, default=640)
    options.add_argument("--no-bilstm", action="store_true")
    options.add_argument("--layers", type=int, nargs="*", default=[2, 12])
    arguments = options.parse_args()
    warnings.simplefilter("ignore", TruncationWarning)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    df = read(arguments.data, "emotion-8964")[: arguments.rows]
    texts, y = df.text.tolist(), np.unique(df.label, return_inverse=True)[1].tolist()

    if not arguments.no_bilstm:
        states = BertLayerFeaturizer(layer=0, pooling=None, max_length=32).fit_transform(texts)
        print(f"BiLSTM, {len(texts)} texts of {states.lengths.mean():.1f} tokens")
        contenders = {
            "skbert": partial(
                BiLSTMClassifier(batch_size=64, max_epochs=1, device="cpu").fit, states, y
            ),
            "a padded torch loop": partial(with_padded_loop, states, y),
        }
        race(contenders, arguments.repeats)
    # Untimed, so that no contender pays for the imports.
    BertFineTuneClassifier.from_paper(layer=1, max_epochs=1).fit(texts[:2], [0, 1])
    with_trainer(texts[:2], [0, 1], 1, padding=False)
    for layer in arguments.layers:
        print(f"fine-tuning at layer {layer}")
        ours = BertFineTuneClassifier.from_paper(
            layer=layer, max_length=32, max_epochs=1, device="cpu"
        )
        theirs = partial(with_trainer, texts, y, layer)
        contenders = {
            "skbert": partial(ours.fit, texts, y),
            "Trainer, padded to 32 tokens": partial(theirs, padding="max_length"),
            "Trainer, dynamic padding": partial(theirs, padding=False),
            "Trainer, batches grouped by length": partial(theirs, padding=False, by_length=True),
        }
        race(contenders, arguments.repeats)
