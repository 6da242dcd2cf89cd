"""Hugging Face's own client, against a Hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from workloads.errors import InputError, NotDownloadedError
from workloads.models.transformer.hub import locate_encoder

COMMIT = "c" * 40
INDEX = "model.safetensors.index.json"
SHARDS = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
FILES = {
    "config.json": "{}",
    "tokenizer.json": '{"model": 1}',
    "tokenizer_config.json": '{"do_lower_case": false}',
    INDEX: json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}),
    **{shard: shard for shard in SHARDS},
}


def blob_id(name):
    return hashlib.sha1(FILES[name].encode()).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        name = path.rpartition("/")[2]
        if "private" in path:
            self.answer(401, "", {"X-Error-Code": "RepoNotFound"})
        elif "/tree/" in path:
            files = [{"path": n, "size": len(FILES[n]), "oid": blob_id(n)} for n in FILES]
            self.answer(200, json.dumps([each | {"type": "file"} for each in files]))
        elif path.startswith("/api/"):
            files = [{"rfilename": each} for each in FILES]
            self.answer(200, json.dumps({"id": "a/b", "sha": COMMIT, "siblings": files}))
        elif "gated" in path:
            self.answer(401, "", {"X-Error-Code": "GatedRepo"})
        elif name == self.server.failing and self.command == "GET":
            self.answer(400, "")
        else:
            self.server.sent += [name] * (self.command == "GET")
            self.answer(200, FILES[name], {"ETag": blob_id(name), "X-Repo-Commit": COMMIT})

    do_HEAD = do_GET  # noqa: N815

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode() * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.failing, server.sent = None, []
        address = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("lost", [SHARDS[1], INDEX, "tokenizer_config.json"])
def test_an_interrupted_download_is_resumed(hub, lost):
    hub.failing = lost
    with pytest.raises(InputError, match="Run the command again to resume"):
        locate_encoder("a/b")
    with pytest.raises(NotDownloadedError):
        locate_encoder("a/b", download=False)
    hub.failing = None
    folder = locate_encoder("a/b")
    assert {file.name: file.read_text() for file in folder.iterdir()} == FILES
    assert sorted(hub.sent) == sorted(FILES)


@pytest.mark.parametrize("lost", [SHARDS[0], INDEX])
def test_a_shard_that_the_cache_lacks_is_fetched_and_one_that_a_folder_lacks_is_named(hub, lost):
    folder = locate_encoder("a/b")
    (folder / lost).unlink()
    with pytest.raises(InputError, match=f"has no .*{lost}"):
        locate_encoder(str(folder))
    assert (locate_encoder("a/b") / lost).read_text() == FILES[lost]


@pytest.mark.parametrize(("name", "cause"), [("a/gated", "is gated"), ("a/private", "is private")])
def test_a_closed_model_says_how_to_log_in(hub, name, cause):
    with pytest.raises(InputError, match=f"{cause}.*hf auth login.*HF_TOKEN"):
        locate_encoder(name)
