"""The images of the model-vs-human release (Geirhos et al. 2021), from a directory or from a `SET.tar.gz` archive.

The archives have no published hash. They are checked against the file names in the human trials instead, and their
hash is recorded.
"""

import tarfile
import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from striate.model_zoo.utils.archives import FileSource, is_hidden
from striate.model_zoo.utils.downloads import download_file, find_user_data, is_offline
from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError, wrap_errors
from striate.model_zoo.utils.hashing import hash_file, hash_json
from striate.model_zoo.utils.images import ImageFile
from striate.model_zoo.utils.progress import log_status
from striate.model_zoo.utils.storage import get_cache_path, write_atomically

RELEASE_URL = "https://github.com/bethgelab/model-vs-human/releases/download/v0.1/"
DATA_DIRECTORY_NAME = "behavior-model-vs-human"
IMAGE_DIRECTORY = ("dnn", "session-1")  # within a set's directory
MAX_ARCHIVE_BYTES = 8 << 30  # uncompressed; a set has at most 1,280 images of 224 × 224 pixels
MAX_MEMBER_COUNT = 100_000
MAX_IMAGE_BYTES = 16 << 20
MAX_LISTED_IMAGES = 3


@dataclass(frozen=True)
class ReleaseImages:
    """The images of one set.

    Attributes:
        files: The file of each requested image, in order.
        hashes: The hash of the archive by its name, or the hash of a directory's images under "images".
    """

    files: list[ImageFile]
    hashes: dict[str, str]


def parse_image_id(file_name: str) -> str:
    """Return the part of `file_name` that is equal in a trial and in the release.

    A name such as `0001_lp_s01_40_chair_10_n04099969_7577.png` starts with the trial number, the experiment and the
    observer. The id is the rest: the condition, the category and the source image.
    """
    return PurePosixPath(file_name).name.split("_", 3)[-1]


def load_release_images(set_name: str, image_ids: Collection[str], images: str | Path | None) -> ReleaseImages:
    """Return the images with `image_ids`, downloading the set's archive if there is no local copy.

    Args:
        set_name: The set's name in the release, such as "low-pass".
        image_ids: The values of `parse_image_id` for the images in the trials.
        images: The set's directory or archive, or a directory that contains one of those. None selects
            `STRIATE_DATA`, and then the cache.
    """
    archive_name = f"{set_name}.tar.gz"
    path = _find_local_copy(set_name, archive_name, images)
    if path is not None and path.is_dir():
        return _read_directory(path, set_name, image_ids)
    if path is None:
        path = _download_archive(set_name, archive_name, image_ids)
    archive_hash, zip_path = _extract_archive(path, str(path), set_name, image_ids)
    source = FileSource(zip_path)
    files = [ImageFile(image_id, partial(source.read, image_id)) for image_id in image_ids]
    return ReleaseImages(files, {f"{DATA_DIRECTORY_NAME}/{path.name}": archive_hash})


def _find_local_copy(set_name: str, archive_name: str, images: str | Path | None) -> Path | None:
    """Return the set's directory or archive, or None if it must be downloaded."""
    local_names = (set_name, archive_name, f"{set_name}.tar")  # Safari decompresses a download
    if images is not None:
        path = Path(images).expanduser()
        if not path.exists():
            raise StriateError(f"`images` must be an existing directory or archive; got {path}.")
        candidates: list[Path | None] = [*(path / name for name in local_names), path]
    else:
        candidates = [find_user_data(f"{DATA_DIRECTORY_NAME}/{name}") for name in local_names]
        candidates.append(get_cache_path("data", DATA_DIRECTORY_NAME, archive_name))
    return next((candidate for candidate in candidates if candidate and candidate.exists()), None)


def _download_archive(set_name: str, archive_name: str, image_ids: Collection[str]) -> Path:
    """Download the set's archive, and return its path. It enters the cache only if it contains every image."""
    url = RELEASE_URL + archive_name
    unavailable_error = ResourceUnavailableError(
        f"The images of {set_name} have no local copy and cannot be downloaded. Get {url}, and pass the directory that "
        "contains it as `images`."
    )
    if is_offline():
        raise unavailable_error
    log_status(f"Downloading {url}")
    cache_path = get_cache_path("data", DATA_DIRECTORY_NAME, archive_name)
    with write_atomically(cache_path) as temporary_path:
        download_file(url, temporary_path, unavailable_error)
        _extract_archive(temporary_path, url, set_name, image_ids)
    return cache_path


def _read_directory(directory: Path, set_name: str, image_ids: Collection[str]) -> ReleaseImages:
    source = FileSource(directory)
    names_by_id = _match_file_names(source.iter_names(), image_ids, str(directory), set_name)
    names = [names_by_id[image_id] for image_id in image_ids]
    with wrap_errors(f"Cannot read the images in {directory}"):
        content_hash = hash_json([hash_file(directory / name) for name in names])
    return ReleaseImages([ImageFile(name, partial(source.read, name)) for name in names], {"images": content_hash})


def _extract_archive(path: Path, origin: str, set_name: str, image_ids: Collection[str]) -> tuple[str, Path]:
    """Copy the images with `image_ids` from the archive at `path` into a zip in the cache, unless that exists.

    No member's path reaches the file system, and only regular files are read. The zip's names are the `image_ids`.

    Args:
        path: A compressed or uncompressed tar.
        origin: The archive's path or URL, for error messages.
        set_name: The set's name.
        image_ids: The images to extract.

    Returns:
        The SHA-256 hash of the archive, and the path of the zip.
    """
    problem = f"Cannot read {origin} as a tar archive"
    fix = "Download it again, or pass the extracted directory as `images`."
    with wrap_errors(problem, fix):
        archive_hash = hash_file(path)
    zip_name = f"{set_name}-{hash_json(archive_hash, list(image_ids))}.zip"
    zip_path = get_cache_path("data", DATA_DIRECTORY_NAME, "extracted", zip_name)
    if zipfile.is_zipfile(zip_path):
        return archive_hash, zip_path

    with wrap_errors(problem, fix), tarfile.open(path) as archive:
        members = {member.name: member for member in _iter_regular_files(archive, origin)}
        names_by_id = _match_file_names(members, image_ids, origin, set_name)
        with write_atomically(zip_path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as output:
            # In the archive's order, because each backward seek decompresses it from the start.
            for image_id, name in sorted(names_by_id.items(), key=lambda item: members[item[1]].offset):
                if members[name].size > MAX_IMAGE_BYTES:
                    raise StriateError(f"{name} in {origin} exceeds the limit of {MAX_IMAGE_BYTES:,} bytes. {fix}")
                content = archive.extractfile(members[name])
                assert content is not None  # a regular file
                output.writestr(image_id, content.read())
    return archive_hash, zip_path


def _iter_regular_files(archive: tarfile.TarFile, origin: str) -> Iterator[tarfile.TarInfo]:
    """Yield the members that are regular, visible files. The limits are checked before a member is decompressed."""
    byte_count = 0
    for member_count, member in enumerate(archive, 1):
        byte_count += member.size
        if member_count > MAX_MEMBER_COUNT or byte_count > MAX_ARCHIVE_BYTES:
            raise StriateError(
                f"{origin} exceeds the limit of {MAX_MEMBER_COUNT:,} members or {MAX_ARCHIVE_BYTES:,} uncompressed "
                "bytes. Pass one set's archive, or the extracted directory, as `images`."
            )
        if member.isfile() and not is_hidden(member.name):
            yield member


def _match_file_names(names: Iterable[str], image_ids: Collection[str], origin: str, set_name: str) -> dict[str, str]:
    """Return the one name among `names` for each of `image_ids`. Files in `IMAGE_DIRECTORY` take precedence."""
    candidates_by_id: dict[str, list[str]] = {image_id: [] for image_id in image_ids}
    for name in names:
        candidates_by_id.get(parse_image_id(name), []).append(name)
    missing_ids = [image_id for image_id, candidates in candidates_by_id.items() if not candidates]
    if missing_ids:
        examples = ", ".join(f"*_{image_id}" for image_id in missing_ids[:MAX_LISTED_IMAGES])
        raise ResourceUnavailableError(
            f"{origin} lacks {len(missing_ids):,} of the {len(image_ids):,} images in the trials of {set_name}, such "
            f"as {examples}. Get {RELEASE_URL}{set_name}.tar.gz, and pass the directory that contains it as `images`."
        )

    names_by_id = {}
    for image_id, candidates in candidates_by_id.items():
        preferred = [name for name in candidates if PurePosixPath(name).parts[-3:-1] == IMAGE_DIRECTORY]
        name, *duplicates = sorted(preferred or candidates)
        if duplicates:
            raise StriateError(
                f"{origin} has several files for one image of {set_name}: {name} and {duplicates[0]}. "
                "Pass a directory with one copy of that set as `images`."
            )
        names_by_id[image_id] = name
    return names_by_id
