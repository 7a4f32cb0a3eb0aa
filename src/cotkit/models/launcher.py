"""Start vLLM's own server with settings that suit few-shot runs."""

import logging
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

import yaml

from cotkit.errors import InputError, ModelError

# Left alone, vLLM binds every interface and takes sampling settings from the model's own files.
_DEFAULTS = {"host": ["127.0.0.1"], "enable-prefix-caching": [], "generation-config": ["vllm"]}
_POLL_SECONDS = 2


@dataclass(frozen=True)
class Listener:
    """Where a server will answer."""

    host: str
    port: int
    tls: bool
    socket_file: str | None

    @property
    def address(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return self.socket_file or f"{'https' if self.tls else 'http'}://{host}:{self.port}"

    def is_healthy(self) -> bool:
        with closing(HTTPConnection(self.host, self.port, timeout=_POLL_SECONDS)) as connection:
            try:
                self._open(connection)
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
            except (HTTPException, OSError):
                return False

    def _open(self, connection: HTTPConnection) -> None:
        if self.socket_file:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_POLL_SECONDS)
            connection.sock.connect(self.socket_file)
        else:
            connection.connect()
        if self.tls:
            # The poll sends nothing secret, and a certificate seldom names the loopback address.
            context = ssl.create_default_context()
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection.sock = context.wrap_socket(connection.sock)


def vllm_command(model: str, flags: Sequence[str] = ()) -> list[str]:
    """Return the command that serves `model`. The user's `flags` come last, so they win."""
    beside_python = str(Path(sys.executable).parent)
    vllm = shutil.which("vllm", path=os.pathsep.join([beside_python, os.environ.get("PATH", "")]))
    if vllm is None:
        raise InputError(
            "vLLM is not installed. Run `pip install '.[vllm]'` in cotkit's checkout, or `pip install vllm`. "
            "Without a GPU, leave out --url and the model runs in this process."
        )
    filed = _config_file(flags)  # A flag of ours would override it.
    defaults = [
        word for name, value in _DEFAULTS.items() if name not in filed for word in (f"--{name}", *value)
    ]
    return [vllm, "serve", model, *defaults, *flags]


def serve(model: str, flags: Sequence[str], on_ready: Callable[[str], None]) -> None:
    """Run vLLM until it is stopped, and call `on_ready` with its URL once it answers.

    The address follows --host, --port, --ssl-* and --uds, also where they stand in a --config file.
    """
    command = vllm_command(model, flags)
    listener = listener_of(command)
    if listener.is_healthy():
        raise InputError(
            f"A server is already running at {listener.address}. Use it, or choose another --port."
        )
    environment = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", **os.environ}
    with subprocess.Popen(command, env=environment) as server:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        try:
            while server.poll() is None and not listener.is_healthy():
                time.sleep(0.5)
            if server.poll() is None and listener.socket_file:
                logging.getLogger("cotkit").warning(
                    "vLLM is ready at %s. --url cannot name a socket file: give it a proxy's address.",
                    listener.address,
                )
            elif server.poll() is None:
                on_ready(f"{listener.address}/v1")
            status = server.wait()
        finally:
            server.terminate()  # An orphaned server would keep the GPU.
    if status:
        raise ModelError(f"vLLM stopped with status {status}. Its log above has the cause.")


def listener_of(command: Sequence[str]) -> Listener:
    given = _config_file(command) | _flags(command, "host", "port", "uds", "ssl-keyfile", "ssl-certfile")
    host, port = str(given.get("host") or "0.0.0.0"), str(given.get("port", 8000))
    if not (port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"The port is {port!r}. Give a number from 1 to 65535.")
    return Listener(
        host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host),
        port=int(port),
        tls=bool(given.get("ssl-keyfile") or given.get("ssl-certfile")),
        socket_file=given.get("uds"),
    )


def _flags(words: Sequence[str], *names: str) -> dict[str, str]:
    """Return the last value of each flag that is given. vLLM takes underscores for hyphens."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in names:
        parser.add_argument(*{f"--{name}", f"--{name.replace('-', '_')}"}, dest=name, nargs="?")
    return {name: value for name, value in vars(parser.parse_known_args(words)[0]).items() if value}


def _config_file(words: Sequence[str]) -> dict[str, Any]:
    if not (path := _flags(words, "config").get("config")):
        return {}
    try:
        settings = dict(yaml.safe_load(Path(path).read_bytes()) or {})
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        # A YAML error quotes its line, which may hold the key.
        cause = error.strerror if isinstance(error, OSError) else "it is not a YAML mapping"
        raise InputError(
            f"Cannot read --config {path}: {cause}. Write a `flag: value` on each line."
        ) from None
    return {str(name).replace("_", "-"): value for name, value in settings.items()}
