"""The backend of the embedded model, and the one thread that touches its weights."""

import concurrent.futures.thread  # noqa: F401  Registers its exit hook first, so that ours runs first.
import gc
import logging
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import torch
from dspy.lm15 import Request, Response
from transformers import PreTrainedModel

from cotkit.errors import ChangedModelError, ContextError, Error, ModelError
from cotkit.models.backend import Backend, Identity, OnChunk
from cotkit.models.dialects import Embedded
from cotkit.models.embedded import kernels, loading, precision, runners
from cotkit.models.embedded.generation import Generation
from cotkit.models.embedded.paged_attention import PAGE, PagePool, page_count
from cotkit.models.embedded.prompts import encode
from cotkit.models.embedded.runners import Runner
from cotkit.models.embedded.structured_outputs import ConstraintCompiler
from cotkit.models.identity import differences

_log = logging.getLogger("cotkit")
_workers: set["_Worker"] = set()
_exiting = threading.Event()


class EmbeddedEngine(Backend):
    """Runs a causal language model in this process, and batches the calls of concurrent threads.

    Args:
        model: A Hub id or a folder. Only its configuration and tokenizer are read at first.
        dtype: `bfloat16`, `float16`, `float32`, `int8`, or `auto` for the one that the device runs fastest.
            Where that is `int8`, it is on trial until the weights have been checked, and may then change.
        device: A torch device, or `auto` for CUDA, MPS or the CPU, in that order. `int8` takes the CPU.
    """

    context_length: int

    def __init__(self, model: str, *, dtype: str = "auto", device: str = "auto") -> None:
        super().__init__(model, Embedded())
        self.device = loading.choose_device(device, dtype)
        self._config, self._tokenizer = loading.read_config_and_tokenizer(model)
        # Stored replies and run folders know a model's folder by when it was saved.
        saved = max((file.stat().st_mtime_ns for file in Path(model).glob("*.safetensors")), default=None)
        self._saved_at = f", saved at {saved}" if saved else ""
        self._set_dtype(precision.choose_dtype(dtype, self.device, self._config))
        self._is_on_trial = dtype == "auto" and self.dtype == "int8"
        self._end_tokens: frozenset[int] = frozenset()
        self._constraints = ConstraintCompiler(self._tokenizer)
        self._description: Identity = {}
        self._worker: _Worker | None = None
        self._lock = threading.Lock()

    def count_tokens(self, request: Request) -> int:
        """Return the length of the request's prompt, without loading the weights."""
        return len(encode(self._tokenizer, request))

    def prompt_ending(self, request: Request) -> str:
        return str(self._tokenizer.decode(encode(self._tokenizer, request)[-8:]))

    def describe(self) -> Identity:
        """Return what identifies the model, as its files were when this was first asked."""
        self._recall_trial()
        if self._is_on_trial:
            self.load()
        self._description = self._description or self._identity()
        return self._description

    def complete(self, request: Request) -> Response:
        """Answer one request. Call it from many threads to have them batched."""
        with self._started(request) as generation:
            return generation.response()

    def stream(self, request: Request, on_chunk: OnChunk) -> Response:
        with self._started(request) as generation:
            for chunk in generation.chunks():
                on_chunk(chunk)
            return generation.response()

    def load(self) -> None:
        self._running_worker()

    def close(self) -> None:
        """Fail the requests in progress and free the weights. A later request loads them again."""
        with self._lock:
            if self._worker:
                self._worker.stop()
            self._worker = None

    @contextmanager
    def _started(self, request: Request) -> Iterator[Generation]:
        prompt = encode(self._tokenizer, request)
        self._check_room(prompt)
        worker = self._running_worker()
        self._check_room(prompt)  # Loading may have taken a wider type.
        form = (request.config.extensions or {}).get("structured_outputs")
        constraint = self._constraints.compile(form, self._end_tokens) if form else None
        generation = Generation(
            request, prompt, self._tokenizer, self._end_tokens, self.context_length, constraint
        )
        with worker.running(generation):
            yield generation

    def _check_room(self, prompt: list[int]) -> None:
        if len(prompt) >= self.context_length:
            raise ContextError(
                f"The prompt has {len(prompt):,} tokens, and {self.name} has room for "
                f"{self.context_length:,} with the reply. Shorten the prompt, or use fewer demos."
            )

    def _running_worker(self) -> "_Worker":
        with self._lock:
            if self._worker is None or self._worker.stopping.is_set():
                self._worker = _Worker(self._load_runner)
                self._worker.start()
            worker = self._worker
        worker.wait_until_ready()
        return worker

    def _load_runner(self, stopping: threading.Event) -> Runner:
        self._recall_trial()
        model = self._load_in_int8() if self.dtype == "int8" else None
        model = model or loading.read_weights(self.name, self._config, self.dtype, self.device)
        if self._description and (found := differences(self._description, self._identity())):
            raise ChangedModelError(f"While {self.name} was in use, {found[0]}. Start again.")
        self._end_tokens = loading.end_tokens(model, self._tokenizer)
        if not self._page_count:
            return runners.PlainRunner(model)
        if self.dtype != "int8":
            kernels.pack(model)
        pages = PagePool(self._config, precision.cache_dtype(self.dtype), self.device, self._page_count)
        return runners.BatchRunner(model, pages, stopping)

    def _load_in_int8(self) -> PreTrainedModel | None:
        """Return the model in 8 bits, unless `auto` finds that they do not suit it."""
        read = partial(loading.read_weights, self.name, self._config, "auto", self.device)
        model, loss = precision.checked_int8(read, self._tokenizer, self._identity())
        self._end_trial(loss)
        if self.dtype != "int8":
            return None
        if not loss <= precision.MAX_INT8_LOSS:
            _log.warning(
                "%s loses much in int8. Use the dtype float32, and a new folder for any run.", self.name
            )
        return model

    def _recall_trial(self) -> None:
        """Settle the type without loading the weights, if an earlier process has measured their loss."""
        if self._is_on_trial and (loss := precision.known_int8_loss(self._identity())) is not None:
            self._end_trial(loss)

    def _end_trial(self, loss: float) -> None:
        if self._is_on_trial and not loss <= precision.MAX_INT8_LOSS:
            self._set_dtype(precision.float_dtype(self.device, self._config))
        self._is_on_trial = False

    def _set_dtype(self, dtype: str) -> None:
        context_length, pages = loading.context_length(self._config, self._tokenizer), 0
        if runners.can_batch(self._config):
            pages = page_count(self._config, precision.cache_dtype(dtype), self.device)
            context_length = min(context_length, pages * PAGE)
        self.dtype, self.context_length, self._page_count = dtype, context_length, pages
        self.weights = f"{self.name} in {dtype}{self._saved_at}"

    def _identity(self) -> Identity:
        return loading.identity(self.name, self._tokenizer, self.dtype)


class _Worker:
    """Loads a runner on a thread of its own, and feeds it the generations of other threads."""

    def __init__(self, load: Callable[[threading.Event], Runner]) -> None:
        self.stopping = threading.Event()
        self._ready = threading.Event()
        self._inbox: SimpleQueue[Generation | None] = SimpleQueue()
        self._generations: set[Generation] = set()
        self._lock = threading.Lock()
        self._error: Error = ModelError("The model was closed before it could reply.")
        self._thread = threading.Thread(target=self._main, args=(load,), name="cotkit-model", daemon=True)

    def start(self) -> None:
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
    def running(self, generation: Generation) -> Iterator[None]:
        """Work on `generation` until it is done, or the block is left."""
        try:
            with self._lock:
                if self.stopping.is_set():
                    raise self._error
                self._generations.add(generation)
            self._inbox.put(generation)
            yield
        finally:
            # After Ctrl-C, this tells the runner that nobody waits for the rest.
            generation.done.set()
            with self._lock:
                self._generations.discard(generation)

    def stop(self) -> None:
        """Fail every generation, and wait for the thread to let go of the model."""
        self._refuse()
        self._thread.join()

    def _refuse(self) -> None:
        with self._lock:
            self.stopping.set()
            for generation in self._generations:
                generation.fail(self._error)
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
            elif generation := self._inbox.get():
                runner.add(generation)


def _stop_all() -> None:
    _exiting.set()
    for worker in list(_workers):
        worker.stop()


# A thread that is inside torch when the interpreter ends aborts the process. `atexit` is too late to stop
# it: thread pools are joined before that, and would first wait for every reply. No public hook runs
# earlier, so this is the private one that the pools themselves use.
threading._register_atexit(_stop_all)  # type: ignore[attr-defined]
