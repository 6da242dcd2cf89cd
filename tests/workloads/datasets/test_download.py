import hashlib
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from workloads.datasets import DATASETS
from workloads.datasets.download import RemoteFile, download_missing
from workloads.datasets.store import DataStore
from workloads.errors import InputError, NotDownloadedError
from workloads.models.lstm.vocabulary import NAMED_VECTORS, locate_vectors

CONTENT = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.ranges.append(self.headers["Range"])
        start = int((self.headers["Range"] or "bytes=0-")[6:-1]) if server.resumes else 0
        if "absent" in self.path or start >= len(server.content):
            return self.send_error(404 if "absent" in self.path else 416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(server.content) - start))
        self.end_headers()
        return self.wfile.write(server.content[start:][: server.breaks_after])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.content, server.resumes, server.breaks_after, server.ranges = CONTENT, True, None, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def remote(server):
    blob_id = subprocess.check_output(["git", "hash-object", "--stdin"], input=CONTENT)
    return lambda name="a.csv", required=True: RemoteFile(
        f"http://127.0.0.1:{server.server_port}/data/{name}",
        git_blob_id=blob_id.decode().strip(),
        required=required,
    )


def test_a_download_is_verified_and_shows_progress(remote, tmp_path):
    seen = []
    download_missing([remote()], tmp_path, lambda *progress: seen.append(progress))
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a.csv", CONTENT)]
    assert len(seen) > 1
    assert seen[-1] == ("a.csv", len(CONTENT), len(CONTENT))


def test_a_broken_download_resumes_within_a_command_and_across_commands(server, remote, tmp_path):
    server.breaks_after = 60_000
    with pytest.raises(InputError, match="the connection closed after 180,000"):
        download_missing([remote()], tmp_path)
    assert not (tmp_path / "a.csv").exists()
    download_missing([remote()], tmp_path)
    assert (tmp_path / "a.csv").read_bytes() == CONTENT
    assert server.ranges == [None, *(f"bytes={60_000 * n}-" for n in (1, 2, 3, 4))]


@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize("partial", [CONTENT[:99], CONTENT, b"something else"], ids=len)
def test_any_leftover_ends_in_the_right_file(server, remote, tmp_path, resumes, partial):
    server.resumes = resumes
    (tmp_path / "a.csv.part").write_bytes(partial)
    download_missing([remote()], tmp_path)
    assert (tmp_path / "a.csv").read_bytes() == CONTENT


def test_a_wrong_file_never_takes_the_name(server, remote, tmp_path):
    server.content = CONTENT[::-1]
    with pytest.raises(InputError, match="its checksum is"):
        download_missing([remote()], tmp_path)
    assert not (tmp_path / "a.csv").exists()


def test_a_failure_says_which_files_to_put_where_and_leaves_the_users_alone(remote, tmp_path):
    (tmp_path / "mine.csv").write_text("edited")
    files = [remote("mine.csv"), remote("b.csv"), remote("absent.csv", required=False)]
    with pytest.raises(NotDownloadedError) as caught:
        download_missing(files, tmp_path)
    first, _, *listed = str(caught.value).splitlines()
    assert str(tmp_path) in first
    assert "404" in first
    assert [line.split()[0] for line in listed] == [files[1].url, files[2].url]
    assert (tmp_path / "mine.csv").read_text() == "edited"


def test_vectors_that_cannot_be_had_say_how_to_go_without(remote, tmp_path, monkeypatch):
    monkeypatch.setitem(NAMED_VECTORS, "gone", remote("absent.vec"))
    with pytest.raises(NotDownloadedError, match=r"(?s)absent\.vec.*--set model\.vectors=null"):
        locate_vectors("gone", DataStore(tmp_path))


def test_sha256_is_verified_too(server, remote, tmp_path):
    url = remote("a.zip").url
    with pytest.raises(InputError, match="its checksum is"):
        download_missing([RemoteFile(url, sha256="0" * 64)], tmp_path)
    download_missing([RemoteFile(url, sha256=hashlib.sha256(CONTENT).hexdigest())], tmp_path)
    assert (tmp_path / "a.zip").read_bytes() == CONTENT


@pytest.mark.parametrize(
    "file",
    [*(file for source in DATASETS.values() for file in source.files), *NAMED_VECTORS.values()],
    ids=lambda file: file.name,
)
def test_neither_a_broken_download_nor_a_note_passes_for_the_file(file, tmp_path):
    for name in (f"{file.name}.part", "README.txt"):
        (tmp_path / name).write_text("…")
    assert file.find(tmp_path) is None


def test_a_web_page_is_not_taken_for_a_file_that_has_no_checksum(server, remote, tmp_path):
    server.content = b"<!DOCTYPE html><title>Sign in</title>"
    with pytest.raises(InputError, match="the server sent a web page"):
        download_missing([RemoteFile(remote().url)], tmp_path)
    assert not (tmp_path / "a.csv").exists()
