"""The download and the extraction of the release's archives, against a loopback server."""

import gzip
import hashlib
import io
import tarfile

import pytest

from striate.benchmarks.behavior import release_images
from striate.benchmarks.behavior.release_images import load_release_images
from striate.model_zoo.utils.errors import ResourceUnavailableError, StriateError
from tests.model_zoo.utils.test_data_directory import server  # noqa: F401

IMAGE_IDS = ["3_cat_10_n02123159_386.png", "7_dog_10_n02113624_8833.png"]
FILES = {
    f"low-pass/dnn/session-1/0002_lp_dnn_{IMAGE_IDS[1]}": b"dog",
    f"low-pass/dnn/session-1/0001_lp_dnn_{IMAGE_IDS[0]}": b"cat",
}
CAT_NAME = list(FILES)[1]


def build_archive(files, links=()):
    """Return a .tar.gz with the regular `files`, and a symbolic link for each pair of a name and a target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type = tarfile.SYMTYPE
            member.linkname = str(target)
            archive.addfile(member)
    return buffer.getvalue()


def read_images(images=None):
    return [file.read() for file in load_release_images("low-pass", IMAGE_IDS, images).files]


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


@pytest.fixture
def release(server, monkeypatch, no_data):  # noqa: F811
    """The loopback server, in place of the release's URL."""
    monkeypatch.setattr(release_images, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("STRIATE_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return server


def test_archive_is_downloaded_once_and_hashed(release):
    release.files["low-pass.tar.gz"] = build_archive(FILES)
    assert read_images() == [b"cat", b"dog"]
    expected_hash = hashlib.sha256(release.files["low-pass.tar.gz"]).hexdigest()
    actual = load_release_images("low-pass", IMAGE_IDS, None).hashes
    assert actual == {"behavior-model-vs-human/low-pass.tar.gz": expected_hash}
    assert release.requested_names == ["low-pass.tar.gz"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be downloaded. Get http://127.0.0.1"),
        (b"<html>Sign in</html>", "Cannot read http://127.0.0.1.* as a tar archive"),
        (build_archive(FILES)[:-60], "as a tar archive"),
        (build_archive({CAT_NAME: b"cat"}), rf"lacks 1 of the 2 images .* \*_{IMAGE_IDS[1]}"),
    ],
    ids=["server error", "not an archive", "truncated", "missing image"],
)
def test_failed_download_is_not_cached(release, cache, content, message):
    if content is not None:
        release.files["low-pass.tar.gz"] = content
    with pytest.raises(StriateError, match=message):
        read_images()
    assert not [path for path in cache.rglob("*") if path.is_file()]
    release.files["low-pass.tar.gz"] = build_archive(FILES)
    assert read_images() == [b"cat", b"dog"]


def test_offline_mode_sends_no_request(release, monkeypatch):
    monkeypatch.setenv("STRIATE_OFFLINE", "1")
    with pytest.raises(ResourceUnavailableError, match=r"low-pass\.tar\.gz.*`images`"):
        read_images()
    assert release.requested_names == []


def test_member_paths_never_reach_the_file_system(tmp_path, cache):
    target = tmp_path / "outside.txt"
    files = {**FILES, str(target): b"absolute", "../../relative.txt": b"relative"}
    (tmp_path / "low-pass.tar.gz").write_bytes(build_archive(files))
    assert read_images(tmp_path) == [b"cat", b"dog"]
    assert not target.exists()
    assert [path.suffix for path in cache.rglob("*") if path.is_file()] == [".zip"]


def test_link_does_not_count_as_an_image(tmp_path):
    (tmp_path / "private.txt").write_text("private")
    files = {name: content for name, content in FILES.items() if name != CAT_NAME}
    (tmp_path / "low-pass.tar.gz").write_bytes(build_archive(files, [(CAT_NAME, tmp_path / "private.txt")]))
    with pytest.raises(StriateError, match="lacks 1 of the 2 images"):
        read_images(tmp_path)


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_MEMBER_COUNT", "MAX_IMAGE_BYTES"])
def test_archive_above_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(release_images, limit, 1)
    (tmp_path / "low-pass.tar.gz").write_bytes(build_archive(FILES))
    with pytest.raises(StriateError, match="exceeds the limit"):
        read_images(tmp_path)


@pytest.mark.parametrize("subdirectory", ["", "low-pass", "low-pass/dnn/session-1"])
def test_directory_is_read_at_any_level(tmp_path, subdirectory):
    other_set = {CAT_NAME.replace("low-pass", "high-pass"): b"other set"}
    write_files(tmp_path, {**FILES, **other_set, CAT_NAME.replace("/0001", "/._0001"): b"macOS metadata"})
    assert read_images(tmp_path / subdirectory) == [b"cat", b"dog"]


def test_decompressed_archive_is_read(tmp_path):
    (tmp_path / "low-pass.tar").write_bytes(gzip.decompress(build_archive(FILES)))
    assert read_images(tmp_path) == [b"cat", b"dog"]


def test_data_directory_replaces_the_download(tmp_path, monkeypatch):
    write_files(tmp_path / "behavior-model-vs-human", FILES)
    monkeypatch.setenv("STRIATE_DATA", str(tmp_path))
    assert read_images() == [b"cat", b"dog"]


def test_changed_image_changes_the_hash(tmp_path):
    write_files(tmp_path, FILES)
    original_hashes = load_release_images("low-pass", IMAGE_IDS, tmp_path).hashes
    write_files(tmp_path, {CAT_NAME: b"edited"})
    assert load_release_images("low-pass", IMAGE_IDS, tmp_path).hashes != original_hashes


def test_ambiguous_image_is_refused(tmp_path):
    write_files(tmp_path, {**FILES, CAT_NAME.replace("0001", "0003"): b"another cat"})
    with pytest.raises(StriateError, match="several files for one image"):
        read_images(tmp_path)


def test_missing_directory_is_refused(tmp_path):
    with pytest.raises(StriateError, match="`images` must be an existing directory"):
        read_images(tmp_path / "absent")
