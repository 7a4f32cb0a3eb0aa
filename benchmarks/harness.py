"""Time commands in turn. A server that does no work, and questions for it, let a client be timed alone."""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import Process
from pathlib import Path
from statistics import median

MODEL = "instant"
COTKIT = [sys.executable, "-m", "cotkit"]
ZERO_SHOT = ("--method", "zero-shot")

# The tags are those of DSPy's own adapter, so that every client can read the reply.
_TEXT = f"<plan>{'First we add the two amounts, so 2 + 3 = 5. ' * 12}</plan>\n<answer>5</answer>"
_MODELS = {"data": [{"id": MODEL, "owned_by": "vllm", "max_model_len": 4096}]}
_COMPLETION = {
    "id": "1",
    "object": "chat.completion",
    "created": 0,
    "model": MODEL,
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": _TEXT}}],
    "usage": {"prompt_tokens": 40, "completion_tokens": 180, "total_tokens": 220},
}


@dataclass
class Done:
    output: str
    seconds: float
    peak_bytes: int


def measured(command: list[str], folder: Path) -> Done:
    """Run a command with its caches and its MLflow store in `folder`."""
    own = dict.fromkeys(["COTKIT_CACHE_DIR", "DSPY_CACHEDIR", "HF_DATASETS_CACHE"], str(folder))
    own["MLFLOW_TRACKING_URI"] = f"sqlite:///{folder / 'mlflow.db'}"
    own |= {"HF_HUB_OFFLINE": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with (folder / "out.txt").open("w+") as output, (folder / "errors.txt").open("w+") as errors:
        started = time.monotonic()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | own, stdout=output, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
    if process.returncode:
        raise SystemExit((folder / "errors.txt").read_text()[-2000:])
    return Done((folder / "out.txt").read_text(), seconds, usage.ru_maxrss * 1024)


def spread(values: list[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def write_questions(folder: Path, rows: int) -> str:
    name = f"questions-{rows}.jsonl"
    questions = (f"Stall {row} has 2 pears and gets 3 more. How many has it now?" for row in range(rows))
    (folder / name).write_text("".join(json.dumps({"question": q, "answer": "5"}) + "\n" for q in questions))
    return name


@contextmanager
def server(delay: float = 0.0) -> Iterator[str]:
    """Yield the URL of a process that answers every request after `delay` seconds."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = Process(target=_serve, args=(listener, delay), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()


def _serve(listener: socket.socket, delay: float) -> None:
    models, completion = map(_response, (_MODELS, _COMPLETION))

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                if length := re.search(rb"(?i)content-length: *(\d+)", head):
                    await reader.readexactly(int(length[1]))
                    await asyncio.sleep(delay)
                writer.write(models if head.startswith(b"GET") else completion)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def listen() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(listen())


def _response(body: object) -> bytes:
    content = json.dumps(body).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
        len(content),
        content,
    )
