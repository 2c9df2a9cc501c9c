import pandas as pd

from skbert.utils.choices import check_choice

_REPOSITORY = "dair-ai/emotion"
_FILES = {name: f"split/{name}-00000-of-00001.parquet" for name in ("train", "validation", "test")}
_FILES["unsplit"] = "unsplit/train-00000-of-00001.parquet"
_EMOTIONS = ("sadness", "joy", "love", "anger", "fear", "surprise")


def fetch_emotion(
    split: str = "train", *, return_X_y: bool = False
) -> pd.DataFrame | tuple[pd.Series, pd.Series]:
    """Download English tweets labelled with six emotions, the geometry paper's corpus.

    The data is ``dair-ai/emotion`` on the Hugging Face hub, by Saravia et al. ("CARER", 2018);
    its terms are on its page there. It is kept in the hub's download cache. This function has
    been tested only against a local stand-in for the hub.

    Parameters
    ----------
    split : {"train", "validation", "test", "unsplit"}, default="train"
        "unsplit" is the whole corpus.
    return_X_y : bool, default=False
        Return the texts and the labels as two Series.

    Returns
    -------
    DataFrame with the columns ``text`` and ``label``, or those two Series.
        The labels are sadness, joy, love, anger, fear and surprise.
    """
    from huggingface_hub import hf_hub_download

    check_choice("split", split, tuple(_FILES))
    try:
        path = hf_hub_download(_REPOSITORY, _FILES[split], repo_type="dataset")
    except Exception as error:  # the hub's client raises many types for a failed request
        raise OSError(
            f"Cannot download {_FILES[split]} of {_REPOSITORY} from the Hugging Face hub. Check "
            f"the network and HF_HUB_OFFLINE, or pass a copy to read_table. The cause: {error}"
        ) from error
    table = pd.read_parquet(path)
    if not {"text", "label"} <= {*table} or not table["label"].isin(range(6)).all():
        raise ValueError(
            f"{_REPOSITORY} has changed its columns or labels. Use read_table({path!r})."
        )
    table = table[["text"]].assign(label=table["label"].map(dict(enumerate(_EMOTIONS))))
    return (table["text"], table["label"]) if return_X_y else table
