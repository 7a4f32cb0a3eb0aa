"""`cotkit serve`, with a stand-in for the vllm program that records its arguments."""

import json
import shutil
import socketserver
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from cotkit.models.launcher import listener_of, vllm_command
from tests.models.asking import closed_port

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


LISTENERS = {
    "the default": ("", "", "http://127.0.0.1:8000"),
    "every interface": ("--host :: --port=81", "", "http://[::1]:81"),
    "TLS": ("--ssl_keyfile k --ssl-certfile c", "", "https://127.0.0.1:8000"),
    "a socket file": ("--uds vllm.sock", "", "vllm.sock"),
    "a file": ("--config vllm.yaml", "{port: 81, host: 127.0.0.2}", "http://127.0.0.2:81"),
    "a flag over a file": ("--port 82 --config vllm.yaml", "{port: 81}", "http://127.0.0.1:82"),
    "TLS in a file": ("--config vllm.yaml", "{ssl_keyfile: k, ssl_certfile: c}", "https://127.0.0.1:8000"),
}


@pytest.mark.parametrize(("flags", "config", "address"), LISTENERS.values(), ids=LISTENERS)
def test_where_the_server_will_listen(vllm, flags, config, address):
    Path("vllm.yaml").write_text(config)
    assert listener_of(vllm_command("org/model", flags.split())).address == address


def test_a_missing_config_is_named(cli, vllm):
    outcome = cli("serve org/model --config absent.yaml")
    assert (outcome.status, "absent.yaml" in outcome.err) == (2, True)


class Healthy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_line):
        pass


def polled(server, flags):
    with server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        return listener_of(flags.split()).is_healthy()


def test_a_socket_file_is_polled():
    assert polled(socketserver.UnixStreamServer("vllm.sock", Healthy), "--uds vllm.sock")


@pytest.mark.skipif(not shutil.which("openssl"), reason="it needs openssl")
def test_a_server_with_its_own_certificate_is_polled():
    sign = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=elsewhere -keyout key.pem -out cert.pem"
    subprocess.run(sign.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server = socketserver.TCPServer(("127.0.0.1", 0), Healthy)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    assert polled(server, f"--port {server.server_address[1]} --ssl-keyfile key.pem --ssl-certfile cert.pem")
