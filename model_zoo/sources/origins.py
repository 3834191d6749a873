"""Fingerprints of a model's origins, which validate its memoized identity. This module loads no torch.

An origin is a file, directory or hub branch that the model is loaded from. A relative path is kept relative, so that
it is resolved again in the working directory of each later call.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from striate.model_zoo.utils.hashing import hash_file, hash_json

HUB_SCHEME = "hub://"
HUB_TIMEOUT_SECONDS = 3


def fingerprint_origins(origins: Iterable[str | Path]) -> dict[str, str | None]:
    """Return the current fingerprint of each of `origins`.

    It is the hash of a file's content, the hash of a directory's listing, the commit of a hub branch, or None for a
    path that does not exist.
    """
    return {str(origin): _compute_fingerprint(str(origin)) for origin in origins}


def record_hub_commit(repository: str, revision: str | None, commit: str) -> dict[str, str | None]:
    """Return the fingerprint of a `revision` that resolved to `commit`. A revision that is a commit cannot move."""
    if revision == commit:
        return {}
    return {f"{HUB_SCHEME}{repository}@{revision or 'main'}": commit}


def _compute_fingerprint(origin: str) -> str | None:
    if origin.startswith(HUB_SCHEME):
        repository, _, revision = origin.removeprefix(HUB_SCHEME).partition("@")
        return _resolve_hub_revision(repository, revision)
    path = Path(origin)
    if path.is_dir():
        return hash_json(sorted(os.listdir(path)))  # noqa: PTH208
    return hash_file(path) if path.is_file() else None


def _resolve_hub_revision(repository: str, revision: str) -> str | None:
    """Return the commit that loading would use: the hub's, or the local cache's if the hub cannot be reached."""
    from huggingface_hub import constants, model_info

    try:
        return model_info(repository, revision=revision, timeout=HUB_TIMEOUT_SECONDS).sha
    except Exception:  # the hub's client raises several unrelated types
        cache_name = f"models--{repository.replace('/', '--')}"
        reference_path = Path(constants.HF_HUB_CACHE, cache_name, "refs", revision)
        return reference_path.read_text(encoding="utf-8") if reference_path.is_file() else None
