"""The cache stays valid after damaged downloads, interrupted writes and concurrent runs."""

import errno
import functools
import hashlib
import http.server
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import striate
from striate.model_zoo.utils.downloads import DataFile

MODEL = "complexcell_mnist"
BENCHMARK = "simulated.V1-pls"
CONTENT = b"spikes"
WRONG_DIGEST = "0" * 64


@pytest.fixture
def file_url(tmp_path, no_data, monkeypatch):
    """The URL of `CONTENT` on a local server."""
    (tmp_path / "file").write_bytes(CONTENT)
    monkeypatch.setenv("STRIATE_OFFLINE", "0")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/file"
        server.shutdown()


def test_damaged_cached_file_is_downloaded_again(file_url):
    data_file = DataFile("a/good", hashlib.sha256(CONTENT).hexdigest(), file_url)
    data_file.fetch().write_bytes(b"damaged")
    assert data_file.fetch().read_bytes() == CONTENT


def test_download_with_wrong_checksum_is_discarded(file_url, cache):
    DataFile("a/good", hashlib.sha256(CONTENT).hexdigest(), file_url).fetch()
    with pytest.raises(striate.StriateError, match="download .* is damaged"):
        DataFile("a/bad", WRONG_DIGEST, file_url).fetch()
    assert [path.name for path in (cache / "data/a").iterdir()] == ["good"]


def test_local_file_with_wrong_checksum_is_rejected(file_url, tmp_path, monkeypatch):
    monkeypatch.setenv("STRIATE_DATA", str(tmp_path))
    with pytest.raises(striate.StriateError, match="file is damaged"):
        DataFile("file", WRONG_DIGEST, file_url).fetch()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_interrupted_write_leaves_no_partial_file(cache, monkeypatch, error):
    def write_partially(path, content):
        path.write_text(bytes(content[:20]).decode())
        raise error

    striate.score(MODEL, BENCHMARK, field_of_view=4, layer="cells")
    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, striate.StriateError)):
        patch.setattr(Path, "write_bytes", write_partially)
        striate.score(MODEL, BENCHMARK)
    assert all(json.loads(path.read_text()) for path in cache.rglob("*.json"))
    assert not list(cache.rglob("*partial*"))
    assert striate.score(MODEL, BENCHMARK).raw > 0.3


def test_damaged_cache_files_are_recomputed(cache):
    expected = striate.score(MODEL, BENCHMARK).score
    for path in cache.rglob("*.json"):
        path.write_text("{")
    assert striate.score(MODEL, BENCHMARK).score == expected


def test_concurrent_runs_agree():
    command = [sys.executable, "-m", "striate", "score", MODEL, BENCHMARK, "--json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    scores = [json.loads(process.communicate()[0])[0]["score"] for process in processes]
    assert scores == [striate.score(MODEL, BENCHMARK).score] * 2
