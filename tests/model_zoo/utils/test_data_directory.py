"""Downloading a `DataDirectory` from a local HTTP server."""

import hashlib
import http.server
import threading
import time

import pytest

import striate
from striate.model_zoo.utils.downloads import DataDirectory
from striate.model_zoo.utils.errors import ResourceUnavailableError

FILES = {f"set/{index}.png": bytes([index]) * 100 for index in range(24)}
FAILING_NAME = "set/20.png"


class FileHandler(http.server.BaseHTTPRequestHandler):
    """Serves `server.files` with a delay, and records the requests and their concurrency."""

    def do_GET(self):
        name = self.path[1:]
        self.server.requested_names.append(name)
        self.server.concurrency.append(self.server.concurrency[-1] + 1)
        time.sleep(0.05)
        self.server.concurrency.append(self.server.concurrency[-1] - 1)
        if name not in self.server.files:
            self.send_error(503)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.server.files[name])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.files = dict(FILES)
        server.requested_names = []
        server.concurrency = [0]
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def data_directory(server, tmp_path, monkeypatch, no_data):
    monkeypatch.setenv("STRIATE_OFFLINE", "0")
    manifest_path = tmp_path / "set.txt"
    manifest_path.write_text("".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in FILES.items()))
    return DataDirectory("stimuli", manifest_path, f"http://127.0.0.1:{server.server_port}/")


def fetch_contents(data_directory):
    return {name: path.read_bytes() for name, path in data_directory.fetch().items()}


def test_files_download_in_parallel(server, data_directory):
    assert fetch_contents(data_directory) == FILES
    assert max(server.concurrency) > 1


def test_server_error_raises_resource_unavailable_error(server, data_directory):
    del server.files[FAILING_NAME]
    with pytest.raises(ResourceUnavailableError, match="cannot be downloaded"):
        data_directory.fetch()


def test_download_resumes_after_checksum_mismatch(server, data_directory):
    server.files[FAILING_NAME] = b"other"
    with pytest.raises(striate.StriateError, match="is damaged"):
        data_directory.fetch()
    server.files.update(FILES)
    server.requested_names.clear()
    assert fetch_contents(data_directory) == FILES
    assert FAILING_NAME in server.requested_names
    assert len(server.requested_names) <= 4
