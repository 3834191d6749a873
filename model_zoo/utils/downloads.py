"""Data files with pinned hashes. Each is read from `STRIATE_DATA`, or else from the cache, or else downloaded."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError
from striate.model_zoo.utils.hashing import hash_file, hash_json
from striate.model_zoo.utils.progress import log_status, track_progress
from striate.model_zoo.utils.storage import get_cache_path, write_atomically

TIMEOUT_SECONDS = 10
CHUNK_BYTES = 1 << 20
MAX_CONCURRENT_DOWNLOADS = 8


def is_offline() -> bool:
    """Return whether `STRIATE_OFFLINE` forbids downloads."""
    return os.environ.get("STRIATE_OFFLINE", "") not in ("", "0")


def build_github_url(repository: str, commit: str, path: str) -> str:
    """Return the URL of the raw file at `path` in a commit of the GitHub `repository` (OWNER/NAME)."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def find_user_data(name: str) -> Path | None:
    """Return the existing file or directory at the relative path `name` in `STRIATE_DATA`, or None."""
    data_directory = os.environ.get("STRIATE_DATA")
    path = Path(data_directory or "", name).expanduser()
    return path if data_directory and path.exists() else None


def download_file(url: str, path: Path, unavailable_error: ResourceUnavailableError) -> None:
    """Write the content of `url` to `path`, or raise `unavailable_error` if the request fails."""
    import pooch
    import requests

    download = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=CHUNK_BYTES)
    try:
        download(url, str(path), None)
    except requests.RequestException as error:
        raise unavailable_error from error


@dataclass(frozen=True)
class DataFile:
    """A data file with a pinned hash.

    Attributes:
        name: The path relative to the data directory.
        digest: The SHA-256 hash, or "md5:HASH" where the publisher provides only that.
        url: The download URL, or None if the file must be obtained manually.
        origin: Where to obtain a file that has no `url`, for error messages.
        repacked_digest: The hash of a recompressed copy with the same content, which is also accepted.
    """

    name: str
    digest: str
    url: str | None
    origin: str = ""
    repacked_digest: str | None = None

    def fetch(self) -> Path:
        """Return the path of a verified copy, downloading the file if there is none."""
        path = self.find_local_copy()
        if path is not None:
            return path
        if self.url and not is_offline():
            log_status(f"Downloading {self.name}")
        return self.download_to_cache()

    def find_local_copy(self) -> Path | None:
        """Return the path of a verified copy in `STRIATE_DATA` or the cache, or None.

        Raises:
            StriateError: If the copy in `STRIATE_DATA` has another hash. A damaged copy in the cache is ignored.
        """
        user_path = find_user_data(self.name)
        if user_path and user_path.is_file():
            if not self._matches_digest(user_path):
                raise StriateError(
                    f"{user_path} is damaged: its hash is not {self.digest}. Get it again from {self._provider}."
                )
            return user_path
        cache_path = get_cache_path("data", self.name)
        if cache_path.is_file() and self._matches_digest(cache_path):
            return cache_path
        return None

    def download_to_cache(self) -> Path:
        """Download the file into the cache atomically, verify its hash, and return its path."""
        if self.url is None or is_offline():
            raise self._make_unavailable_error()
        cache_path = get_cache_path("data", self.name)
        with write_atomically(cache_path) as temporary_path:
            download_file(self.url, temporary_path, self._make_unavailable_error())
            if not self._matches_digest(temporary_path):
                raise StriateError(f"The download of {self.url} is damaged: its hash is not {self.digest}. Try again.")
        return cache_path

    @property
    def _provider(self) -> str:
        return self.url or self.origin

    def _matches_digest(self, path: Path) -> bool:
        for digest in filter(None, (self.digest, self.repacked_digest)):
            algorithm, _, expected_hash = digest.rpartition(":")
            if hash_file(path, algorithm or "sha256") == expected_hash:
                return True
        return False

    def _make_unavailable_error(self) -> ResourceUnavailableError:
        return ResourceUnavailableError(
            f"{self.name} has no local copy and cannot be downloaded. Get it from {self._provider}, save it under that "
            "name in a directory, and set STRIATE_DATA to the directory."
        )


@dataclass(frozen=True)
class DataDirectory:
    """Many small files under one URL. Each is cached once it is complete, so an interrupted download resumes.

    Attributes:
        relative_path: The path relative to the data directory.
        manifest_path: A manifest with each file's SHA-256 hash and name, in the format of `sha256sum`.
        url: The prefix of each file's URL.
    """

    relative_path: str
    manifest_path: Path
    base_url: str

    @property
    def name(self) -> str:
        """The directory followed by the manifest's stem, since several manifests may share a directory."""
        return f"{self.relative_path}/{self.manifest_path.stem}"

    @cached_property
    def digest(self) -> str:
        """The hash of the manifest."""
        return hash_json(self.manifest_path.read_text(encoding="utf-8"))

    def fetch(self) -> dict[str, Path]:
        """Return the path of a verified copy of each file, by name, in the order of the manifest."""
        from concurrent.futures import ThreadPoolExecutor

        files = self._read_manifest()
        local_paths = {name: file.find_local_copy() for name, file in files.items()}
        missing_names = [name for name, path in local_paths.items() if path is None]
        if missing_names and not is_offline():
            log_status(f"Downloading {len(missing_names):,} files of {self.name}")
        paths = {}
        with ThreadPoolExecutor(MAX_CONCURRENT_DOWNLOADS) as executor:
            futures = {name: executor.submit(files[name].download_to_cache) for name in missing_names}
            try:
                for name, local_path in track_progress(list(local_paths.items()), self.name):
                    paths[name] = local_path or futures[name].result()
            except ResourceUnavailableError as error:
                raise ResourceUnavailableError(
                    f"{len(missing_names):,} files of {self.relative_path} have no local copy and cannot be "
                    f"downloaded, such as {files[missing_names[0]].url}. Save them in a directory named "
                    f"{self.relative_path}, and set STRIATE_DATA to its parent."
                ) from error
            finally:
                executor.shutdown(cancel_futures=True)
        return paths

    def _read_manifest(self) -> dict[str, DataFile]:
        files = {}
        for line in self.manifest_path.read_text(encoding="utf-8").splitlines():
            digest, name = line.split(maxsplit=1)
            files[name] = DataFile(f"{self.relative_path}/{name}", digest, self.base_url + name)
        return files
