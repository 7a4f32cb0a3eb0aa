"""Start vLLM's own server with settings that suit few-shot runs."""

import os
import shutil
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path

import requests

from cotkit.errors import InputError, ModelError


def vllm_command(model: str, flags: Sequence[str] = ()) -> list[str]:
    """Return the command that serves `model`. The user's `flags` come last, so they win."""
    beside_python = str(Path(sys.executable).parent)
    vllm = shutil.which("vllm", path=os.pathsep.join([beside_python, os.environ.get("PATH", "")]))
    if vllm is None:
        raise InputError(
            "vLLM is not installed. Run `pip install '.[vllm]'` in cotkit's checkout, or `pip install vllm`. "
            "Without a GPU, leave out --url and the model runs in this process."
        )
    # Left alone, vLLM binds every interface and takes sampling settings from the model's own files.
    defaults = ["--host", "127.0.0.1", "--enable-prefix-caching", "--generation-config", "vllm"]
    return [vllm, "serve", model, *defaults, *flags]


def serve(model: str, flags: Sequence[str], on_ready: Callable[[str], None]) -> None:
    """Run vLLM until it is stopped, and call `on_ready` with its URL once it answers."""
    command = vllm_command(model, flags)
    address = _address(command)
    if _is_healthy(address):
        raise InputError(f"A server is already running at {address}. Use it, or choose another --port.")
    environment = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", **os.environ}
    with subprocess.Popen(command, env=environment) as server:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        try:
            while server.poll() is None and not _is_healthy(address):
                time.sleep(0.5)
            if server.poll() is None:
                on_ready(f"{address}/v1")
            status = server.wait()
        finally:
            server.terminate()  # An orphaned server would keep the GPU.
    if status:
        raise ModelError(f"vLLM stopped with status {status}. Its log above has the cause.")


def _address(command: Sequence[str]) -> str:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--host")
    parser.add_argument("--port", default="8000")
    given, _ = parser.parse_known_args(command)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(given.host, given.host)
    return f"http://[{host}]:{given.port}" if ":" in host else f"http://{host}:{given.port}"


def _is_healthy(address: str) -> bool:
    try:
        return requests.get(f"{address}/health", timeout=2).ok
    except requests.RequestException:
        return False
