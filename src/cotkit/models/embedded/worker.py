"""The one thread that touches the model, and how it starts and stops."""

import concurrent.futures.thread  # noqa: F401  Registers its exit hook first, so that ours runs first.
import gc
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Protocol

import torch

from cotkit.errors import Error, ModelError
from cotkit.models.embedded.reply_job import Job

_workers: set["Worker"] = set()
_exiting = threading.Event()


class Runner(Protocol):
    """Advances jobs. It drops those that are done, whoever ended them."""

    @property
    def busy(self) -> bool:
        """Whether it holds any job."""

    def add(self, job: Job) -> None:
        """Take a job."""

    def step(self) -> None:
        """Do some work. An exception from here means that no job can go on."""


class Worker:
    """Loads a runner on a thread of its own, and feeds it the jobs of other threads."""

    def __init__(self, load: Callable[[threading.Event], Runner]) -> None:
        self.stopping = threading.Event()
        self._ready = threading.Event()
        self._inbox: SimpleQueue[Job | None] = SimpleQueue()
        self._jobs: set[Job] = set()
        self._lock = threading.Lock()
        self._error: Error = ModelError("The model was closed before it could reply.")
        self._thread = threading.Thread(target=self._main, args=(load,), name="cotkit-model", daemon=True)

    def start(self) -> None:
        """Begin loading."""
        if _exiting.is_set():
            raise self._error
        _workers.add(self)
        self._thread.start()

    def wait_until_ready(self) -> None:
        """Return once the runner is loaded, or raise the reason why it will not be."""
        self._ready.wait()
        if self.stopping.is_set():
            raise self._error

    @contextmanager
    def running(self, job: Job) -> Iterator[None]:
        """Work on `job` until it is done, or the block is left."""
        try:
            with self._lock:
                if self.stopping.is_set():
                    raise self._error
                self._jobs.add(job)
            self._inbox.put(job)
            yield
        finally:
            # After Ctrl-C, this tells the runner that nobody waits for the rest.
            job.done.set()
            with self._lock:
                self._jobs.discard(job)

    def stop(self) -> None:
        """Fail every job, and wait for the thread to let go of the model."""
        self._refuse()
        self._thread.join()

    def _refuse(self) -> None:
        with self._lock:
            self.stopping.set()
            for job in self._jobs:
                job.fail(self._error)
        self._ready.set()
        self._inbox.put(None)

    def _main(self, load: Callable[[threading.Event], Runner]) -> None:
        try:
            self._serve(load(self.stopping))
        except Exception as error:
            # The frames would keep the weights alive for as long as anyone holds the error.
            traceback.clear_frames(error.__traceback__)
            if isinstance(error, Error):
                self._error = error
            elif not self.stopping.is_set():
                self._error = ModelError(f"The embedded model failed: {type(error).__name__}: {error}")
                self._error.__cause__ = error
        self._refuse()
        gc.collect()
        torch.cuda.empty_cache()
        _workers.discard(self)

    @torch.inference_mode()
    def _serve(self, runner: Runner) -> None:
        self._ready.set()
        while not self.stopping.is_set():
            if runner.busy and self._inbox.empty():
                runner.step()
            elif job := self._inbox.get():
                runner.add(job)


def _stop_all() -> None:
    _exiting.set()
    for worker in list(_workers):
        worker.stop()


# A thread that is inside torch when the interpreter ends aborts the process. `atexit` is too late to stop
# it: thread pools are joined before that, and would first wait for every reply.
threading._register_atexit(_stop_all)  # type: ignore[attr-defined]
