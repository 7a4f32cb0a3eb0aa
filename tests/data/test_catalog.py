"""Fetching a benchmark, from a server on loopback."""

import json
import threading
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cotkit.data import TASKS, load_task
from cotkit.data.benchmarks import Download, Split
from cotkit.errors import InputError
from tests.data.helpers import answers

COIN = json.dumps({"examples": [{"question": "Nobody flips it. Is it heads up?", "answer": "yes"}]}).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.reply:
            status, body, length = self.server.reply
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve a stand-in for the coin benchmark, to an empty cache."""
    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.reply, httpd.requests = (200, COIN, len(COIN)), 0
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/coin_flip.json"
        httpd.cached = tmp_path / "benchmarks" / "coin" / "coin_flip.json"
        splits = {"test": Split((Download(httpd.url, sha256(COIN).hexdigest()),))}
        monkeypatch.setitem(TASKS, "coin", replace(TASKS["coin"], splits=splits))
        monkeypatch.setenv("COTKIT_CACHE_DIR", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def test_a_benchmark_downloads_once(server):
    assert answers(load_task("coin")) == answers(load_task("Coin")) == ["yes"]
    assert server.requests == 1


def test_a_damaged_copy_in_the_cache_is_fetched_again(server):
    put(server.cached, COIN[:10])
    assert answers(load_task("coin")) == ["yes"]
    assert server.cached.read_bytes() == COIN


FAILURES = {
    "other content": ((200, b"<html>", 6), "does not have the expected sha256"),
    "not found": ((404, b"", 0), "HTTP 404"),
    "cut short": ((200, COIN[:10], len(COIN)), "the connection failed"),
    "no reply": (None, "the connection failed"),
}


@pytest.mark.parametrize(("reply", "cause"), FAILURES.values(), ids=FAILURES)
def test_a_failed_download_says_which_file_to_put_where(server, reply, cause):
    server.reply = reply
    with pytest.raises(InputError) as caught:
        load_task("coin")
    for part in (cause, server.url, f"save it as {server.cached}", "DIR/coin/coin_flip.json", "--data-dir"):
        assert part in str(caught.value)
    assert list(server.cached.parent.iterdir()) == []

    put(server.cached, COIN)
    assert answers(load_task("coin")) == ["yes"]


def test_a_data_dir_takes_the_place_of_the_download(server, tmp_path):
    put(tmp_path / "mine" / "coin" / "coin_flip.json", COIN)
    assert answers(load_task("coin", data_dir=tmp_path / "mine")) == ["yes"]
    assert server.requests == 0


def test_a_file_missing_from_the_data_dir_is_named(server, tmp_path):
    with pytest.raises(InputError) as caught:
        load_task("coin", data_dir=tmp_path)
    assert str(tmp_path / "coin" / "coin_flip.json") in str(caught.value)
    assert f"Save {server.url} there" in str(caught.value)
    assert server.requests == 0


def test_a_changed_file_in_the_data_dir_is_refused_and_kept(server, tmp_path):
    path = tmp_path / "coin" / "coin_flip.json"
    put(path, COIN + b"\n")
    with pytest.raises(InputError, match=f"is not the published file.*{sha256(COIN).hexdigest()}"):
        load_task("coin", data_dir=tmp_path)
    assert path.read_bytes() == COIN + b"\n"
