"""Use the Hugging Face hub only where the local cache is not enough, and explain its errors."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from skbert.exceptions import ModelError
from skbert.utils.process import PROCESS

_SECONDS_TO_ASK = 5
TOKENIZER_SETTINGS = "tokenizer_config.json"
_TOKENIZER_FILES = (
    TOKENIZER_SETTINGS, "tokenizer.json", "special_tokens_map.json", "added_tokens.json",
    "vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model",
    "tokenizer.model",
)  # fmt: skip


@PROCESS.memoize(1024)
def resolve_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import errors, resolve_revision

    if revision is None:
        with suppress(errors.RevisionResolutionError, errors.HFValidationError):
            return str(resolve_revision(name, local_files_only=True).resolved)
    try:
        return str(resolve_revision(name, revision=revision).resolved)
    except errors.RevisionNotFoundError as error:
        raise OSError(f"The model {name!r} has no revision {revision!r}.") from error
    except (
        errors.HfHubHTTPError,
        errors.HFValidationError,
        errors.RevisionResolutionError,
    ) as error:
        if explanation := explain_hub_error(error):
            message = "The model {model!r} has not been downloaded. " + explanation
        elif isinstance(error, errors.RevisionResolutionError):
            message = (
                "The model {model!r} has not been downloaded, and the Hugging Face hub cannot be "
                "reached. Check the network and HF_HUB_OFFLINE, or pass a local folder as {option}."
            )
        else:
            message = (
                "The model {model!r} is not a local folder, and the Hugging Face hub does not "
                "offer it. Check its spelling; for a private or gated model, run `hf auth login`."
            )
        raise ModelError(message, model=name, option="model") from error


def explain_hub_error(error: BaseException | None) -> str | None:
    """If the hub was busy or out of order, return a template that says so."""
    while error is not None:
        status = getattr(getattr(error, "response", None), "status_code", 0)
        if status == 429:
            return (
                "The Hugging Face hub is limiting requests (HTTP 429). Wait a few minutes, run "
                "`hf auth login` for a higher limit, or pass a local folder as {option}."
            )
        if status >= 500:
            return (
                f"The Hugging Face hub has a fault of its own (HTTP {status}). Try again later, or "
                "pass a local folder as {option}."
            )
        error = error.__cause__ or error.__context__
    return None


def check_hub_status(name: str, commit: str) -> str | None:
    """Ask again after a failed load: transformers reports a refused file as one that is absent."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        url = hf_hub_url(name, "config.json", revision=commit)
        get_hf_file_metadata(url, timeout=_SECONDS_TO_ASK)
    except Exception as error:  # any network error
        return explain_hub_error(error)
    return None


def complete_tokenizer(name: str, commit: str) -> list[str]:
    """Download the tokenizer's missing files. Return those whose existence could not be checked.

    transformers silently loads an incomplete tokenizer, and a cased model then lower-cases texts.
    """
    known = fetch_files(name, commit, _TOKENIZER_FILES, n_needed=2)
    return [file for file in _TOKENIZER_FILES if file not in known]


def fetch_files(
    name: str, commit: str, files: Sequence[str], n_needed: int = 1
) -> dict[str, Path | None]:
    """Return each file's path, or None if the model has no such file.

    The hub is asked only if the cache cannot answer for the first ``n_needed``. A file that
    neither can answer for is left out.
    """
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    cached = {file: try_to_load_from_cache(name, file, revision=commit) for file in files}
    known = {k: Path(v) if isinstance(v, str) else None for k, v in cached.items() if v is not None}
    if all(file in known for file in files[:n_needed]):
        return known
    try:
        listed = model_info(name, revision=commit, timeout=_SECONDS_TO_ASK).siblings or ()
    except Exception:  # any network error; the cached files may be complete anyway
        return known
    offered, unknown = {file.rfilename for file in listed}, set(files) - set(known)
    for file in offered & unknown:
        known[file] = Path(hf_hub_download(name, file, revision=commit))
    config = try_to_load_from_cache(name, "config.json", revision=commit)
    if listed and isinstance(config, str):
        # Record missing files as the hub's cache does. With some mirrors it fails to do so itself.
        with suppress(OSError):
            for file in unknown - offered:
                mark = Path(config).parents[2] / ".no_exist" / commit / file
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
    return dict.fromkeys(files) | known
