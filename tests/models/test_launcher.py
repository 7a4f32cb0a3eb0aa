"""`cotkit serve`, with a stand-in for the vllm program that records its arguments."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.models.test_server import closed_port

STAND_IN = """
import json, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

json.dump(sys.argv[1:], open("arguments.json", "w"))
if "--fail" in sys.argv:
    sys.exit(3)

class Healthy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

server = HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Healthy)
server.handle_request()
server.timeout = 1
server.handle_request()
"""


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    program = tmp_path / "vllm"
    program.write_text(f"#!{sys.executable}{STAND_IN}")
    program.chmod(0o755)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: str(program))


def test_flags_reach_vllm_and_readiness_is_announced(cli, vllm):
    port = closed_port()
    flags = f"--port {port} --tensor-parallel-size 4 -dp 2 --distributed-executor-backend ray"
    outcome = cli(f"serve org/model {flags}")
    expected = f"serve org/model --host 127.0.0.1 --enable-prefix-caching --generation-config vllm {flags}"
    assert json.loads(Path("arguments.json").read_text()) == expected.split()
    assert (outcome.status, f"--url http://127.0.0.1:{port}/v1" in outcome.err) == (0, True)


def test_a_server_that_dies_is_reported(cli, vllm):
    outcome = cli(f"serve org/model --port {closed_port()} --fail")
    assert (outcome.status, "status 3" in outcome.err, "ready" in outcome.err) == (1, True, False)


def test_without_vllm_it_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    outcome = cli("serve org/model")
    assert (outcome.status, "pip install" in outcome.err) == (2, True)
