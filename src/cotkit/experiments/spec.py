"""An experiment as data: a grid of models, tasks, methods and seeds, with settings for each.

A spec is made in Python, or read from a TOML file: the user's, or one that ships with cotkit.
"""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, PrivateAttr, ValidationError, model_validator

from cotkit.data import read_text_file
from cotkit.errors import InputError, unknown
from cotkit.execution.parallel import DEFAULT_CONCURRENCY
from cotkit.experiments.methods import Amount, Count, MethodSettings, Whole
from cotkit.models.lm import DEFAULT_RETRIES, DEFAULT_TIMEOUT, LM

FORMAT = 1
_MAX_BYTES = 1_000_000
SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "specs").glob("*.toml"))}
_AXES = ("models", "tasks", "methods")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | range) else [value]


def _entries(value: Any) -> Any:
    return [each if isinstance(each, dict | BaseModel) else {"name": each} for each in _listed(value)]


def _names(value: Any) -> Any:
    return [str(each).strip() for each in (value.split(",") if isinstance(value, str) else _listed(value))]


Seed = Annotated[Whole, Field(lt=2**32)]


class Layer(MethodSettings):
    """Settings that may stand anywhere. A method's outrank a task's, a model's and the spec's, in turn."""

    concurrency: Annotated[Count, Field(le=1024)] = DEFAULT_CONCURRENCY
    cache: bool = True
    teacher: str | None = None
    teacher_url: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        settings = {}
        for written, value in given.items():
            key = str(written).strip().lower().replace("-", "_")
            key = f"{key}s" if key not in cls.model_fields and f"{key}s" in cls.model_fields else key
            if key not in cls.model_fields:
                if key not in Spec.model_fields:
                    raise unknown("key", written, cls.model_fields)
                raise InputError(
                    f"The key {written!r} does not belong here. Put it at the top, above any [[table]]."
                )
            if key in settings:
                raise InputError(f"The key {key!r} is given twice, once as {written!r}. Remove one.")
            settings[key] = value
        return settings

    def given(self) -> dict[str, Any]:
        """Return the settings that were named, without the defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}


class ModelSettings(Layer):
    url: str | None = None
    thinking: bool | None = None
    dtype: str = "auto"
    device: str = "auto"
    timeout: Annotated[Amount, Field(gt=0)] = DEFAULT_TIMEOUT
    retries: Whole = DEFAULT_RETRIES


class TaskSettings(Layer):
    data_dir: Path | None = None
    kind: str | None = None
    columns: dict[str, str] | None = None
    split: str | None = None
    limit: Count | None = None
    instruction: str | None = None
    input: Annotated[list[str], BeforeValidator(_names), Field(min_length=1)] | None = None
    # The labels, listed or with commas, or their file.
    choices: list[str | int | float | bool] | str | Path | None = None
    allow_none: bool | None = None
    multiple: bool | None = None
    signature: Any = None  # "module:Class", DSPy's string form, or the class itself.
    no_header: bool | None = None
    encoding: str | None = None
    grade: Literal["exact", "meaning"] = "exact"


class Settings(ModelSettings, TaskSettings):
    """Every setting of one cell of the grid."""

    @classmethod
    def layered(cls, *layers: Layer) -> "Settings":
        given = {name: value for layer in layers for name, value in layer.given().items()}
        return Settings(**{name: value for name, value in given.items() if name in Settings.model_fields})

    @property
    def has_teacher(self) -> bool:
        return bool(self.teacher or self.teacher_url)


class ModelEntry(ModelSettings):
    name: str | None = None
    label: str | None = None
    _lm: LM | None = PrivateAttr(None)  # No setting: it must reach neither a folder's name nor a record.

    @classmethod
    def of(cls, lm: LM, **settings: Any) -> Self:
        """Return the entry of a model that is connected already."""
        entry = cls(name=lm.source.name, **settings)
        entry._lm = lm
        return entry

    @property
    def lm(self) -> LM | None:
        return self._lm


class TaskEntry(TaskSettings):
    name: Any  # Whatever `load_task` takes.
    label: str | None = None


class MethodEntry(Layer):
    name: str | None = None
    label: str | None = None
    program: Any = None  # A saved program's path, "module:attribute", or the object itself.
    teleprompter: Any = None


class Spec(Settings):
    """An experiment, with the same keys as its TOML file.

    >>> Spec(tasks=["svamp", {"name": "aqua", "k": 4}], methods=["zero-shot", "pa-cot"], limit=50).tasks[1].k
    4
    """

    format: Literal[1] = 1
    name: str | None = None
    models: Annotated[list[ModelEntry], BeforeValidator(_entries), Field(min_length=1)] = Field(
        [ModelEntry()]
    )
    tasks: Annotated[list[TaskEntry], BeforeValidator(_entries), Field(min_length=1)]
    methods: Annotated[list[MethodEntry], BeforeValidator(_entries)] = Field([])
    seeds: Annotated[list[Seed], BeforeValidator(_listed), Field(min_length=1)] = Field([0])
    baseline: str | None = None
    out: Path | None = None
    tracing: bool = False
    base: Path = Path()  # Where relative paths start from: the folder of the spec's file.
    _options: frozenset[str] = PrivateAttr(frozenset())

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise InputError(_explained(error)) from None

    def overridden(self, **settings: Any) -> Self:
        """Return this spec with `settings` in force everywhere, whatever its entries say."""
        kept = _without(self.given(), settings)
        for axis in kept.keys() & _AXES:
            kept[axis] = [_without(entry.given(), settings) for entry in kept[axis]]
        return type(self)(**kept, **settings)

    def with_options(self, **options: Any) -> Self:
        """Return this spec overridden by a command line, whose options must each be of some use."""
        spec = self.overridden(**options)
        spec._options = frozenset(options)
        return spec

    @property
    def options(self) -> frozenset[str]:
        return self._options

    @property
    def keys_set(self) -> set[str]:
        layers = [self, *self.models, *self.tasks, *self.methods]
        # A task's name may be a DataFrame, which is neither true nor false.
        return {key for layer in layers for key, value in layer.given().items() if key != "name" and value}


def _without(given: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in names}


def _explained(error: ValidationError) -> str:
    fault = error.errors()[0]
    first, *deeper = fault["loc"] or ("",)
    steps = [
        f"entry {step + 1}" if isinstance(step, int) else step for step in deeper if "[" not in str(step)
    ]
    where = ", ".join([str(first), *steps])
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return f"In {where}: {cause}" if where else str(cause)
    if fault["type"] == "missing":
        return f"The key {where} is missing. Add it."
    if first == "format":
        return f"Its format is {fault['input']!r}, and this cotkit reads format {FORMAT}. Upgrade cotkit."
    expected = str(cause or fault["msg"]).replace("Input should", "it should")
    given = repr(fault["input"])[:60]
    return f"The setting {where} is {given}, but {expected[0].lower()}{expected[1:]}. Correct it."


def is_spec(target: str) -> bool:
    return target.lower() in SHIPPED or target.lower().endswith(".toml")


def read_spec(source: str | os.PathLike[str]) -> Spec:
    """Return the spec in a file, or the shipped one of that name. Its paths start from the file's folder."""
    shipped = SHIPPED.get(os.fspath(source).lower())
    path = shipped or Path(source)
    settings = _read_toml(path)
    try:
        spec = Spec(**settings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    return spec.model_copy(
        update={"name": spec.name or path.stem, "base": Path() if shipped else path.parent / spec.base}
    )


def shipped_summary(name: str) -> str:
    """Return what a shipped spec is for: the first line of its comment."""
    return SHIPPED[name].read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(
                f"{path} is over the limit of {_MAX_BYTES:,} bytes for a spec. Put data in a file of its own."
            )
        return tomllib.loads("\n".join(read_text_file(path).splitlines()))
    except OSError as error:
        raise InputError(f"Cannot read the spec {path}: {error.strerror}. Check the path.") from error
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a spec. Flatten it.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. "
            "Write text in straight quotes, spaces plain, paths with /, and decimals with a point."
        ) from error
