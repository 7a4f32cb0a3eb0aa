"""An experiment as data: a grid of models, tasks, methods and seeds, with settings for each.

A spec is made in Python, or read from a TOML file: the user's, or one that ships with cotkit.
"""

import os
import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    model_validator,
)

from cotkit.data import Task, read_text_file
from cotkit.errors import InputError, unknown
from cotkit.execution.parallel import DEFAULT_CONCURRENCY
from cotkit.experiments import user_code
from cotkit.experiments.methods import AUTO, METHODS, Amount, Count, Method, MethodSettings, Whole
from cotkit.models.lm import DEFAULT_RETRIES, DEFAULT_TIMEOUT, LM

FORMAT = 1
_MAX_BYTES = 1_000_000
SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "specs").glob("*.toml"))}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | range) else [value]


def _entries(value: Any) -> Any:
    return [each if isinstance(each, dict | BaseModel) else {"name": each} for each in _listed(value)]


def _method_entry(given: Any) -> Any:
    """A teleprompter, or its "module:name", may stand in the place of a method's name."""
    return {"teleprompter": given} if user_code.is_reference(given) or hasattr(given, "compile") else given


def _method_entries(value: Any) -> Any:
    return _entries(list(map(_method_entry, _listed(value))))


def _spelt(name: Any) -> str:
    return str(name).strip().lower().replace("_", "-")


def _method_name(name: str) -> str:
    return _spelt(name) if _spelt(name) in (AUTO, *METHODS) else name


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
        return cls._by_key(given) if isinstance(given, Mapping) else given

    @classmethod
    def _by_key(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """A key may be spelt as its option is, such as pool-size or seed."""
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

    def without(self, names: Collection[str]) -> Self:
        return type(self)(**{name: value for name, value in self.given().items() if name not in names})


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
    name: str | None = None  # A Hub id, a served name, or a folder that starts with "." or "/".
    label: str | None = None
    _lm: LM | None = PrivateAttr(None)  # No setting: it must reach neither a folder's name nor a record.

    @classmethod
    def of(cls, lm: LM, **settings: Any) -> Self:
        """Return the entry of a model that is connected already."""
        entry = cls(name=lm.backend.name, **settings)
        entry._lm = lm
        return entry

    @property
    def lm(self) -> LM | None:
        return self._lm

    def without(self, names: Collection[str]) -> Self:
        entry = super().without(names)
        entry._lm = self._lm
        return entry


class TaskEntry(TaskSettings):
    name: Any  # Whatever `load_task` takes.
    label: str | None = None


class MethodEntry(Layer):
    name: Annotated[str, AfterValidator(_method_name)] | None = None
    label: str | None = None
    program: Any = None  # A saved program's path, "module:attribute", or the object itself.
    teleprompter: Any = None

    @property
    def own_code(self) -> list[Any]:
        return [each for each in (self.program, self.teleprompter) if each is not None]

    @property
    def is_auto(self) -> bool:
        return self.name == AUTO and not self.own_code

    @property
    def method(self) -> Method:
        """The user's own code, under a name of their own, takes the settings and the program of zero-shot."""
        return METHODS.get(self.name or "", METHODS["zero-shot"])

    @property
    def title(self) -> str:
        """What results call it."""
        return self.label or self.name or "+".join(map(user_code.title, self.own_code))

    def fits(self, task: Task) -> bool:
        return self.is_auto or self.program is not None or self.method.family.includes(task)

    def check(self) -> None:
        if not (self.own_code or self.name):
            raise InputError(
                "A method has no name. Give it one from `cotkit list`, or a program or teleprompter."
            )
        if not (self.own_code or self.is_auto or self.name in METHODS):
            raise unknown("method", _spelt(self.name), [AUTO, *METHODS])
        if self.method.selector and self.teleprompter is not None:
            raise InputError(
                f"The method {self.name} is a teleprompter already. Remove its name, or your teleprompter."
            )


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
    methods: Annotated[list[MethodEntry], BeforeValidator(_method_entries)] = Field([])
    seeds: Annotated[list[Seed], BeforeValidator(_listed), Field(min_length=1)] = Field([0])
    baseline: str | None = None
    out: Path | None = None
    tracing: bool = False
    base: Path = Path()  # Where relative paths start from: the folder of the spec's file.
    _options: frozenset[str] = PrivateAttr(frozenset())
    _whole: "Spec | None" = PrivateAttr(None)

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise InputError(_explained(error)) from None

    def overridden(self, **settings: Any) -> Self:
        """Return this spec with `settings` in force everywhere, whatever its entries say."""
        kept = self.given()
        outranked = settings.keys() & Settings.model_fields.keys()
        for axis in kept.keys() & {"models", "tasks", "methods"}:
            kept[axis] = [entry.without(outranked) for entry in kept[axis]]
        return type(self)(**kept | settings)

    def with_options(self, **given: Any) -> Self:
        """Return this spec overridden by a command or a call, whose options must each be of some use.

        `tasks` and `methods` take the spec's own entries where they name some, by label or else by name.
        """
        options = self._by_key(given)
        whole = self.overridden(**{key: options[key] for key in options if key not in ("tasks", "methods")})
        picked = {
            axis: [entry for name in _listed(options[axis]) for entry in named(name)]
            for axis, named in (("tasks", whole._tasks_named), ("methods", whole._methods_named))
            if axis in options
        }
        spec = whole.overridden(**picked)
        spec._options = frozenset(options)
        if any(getattr(self, axis) for axis in picked):
            spec._whole = whole if self.methods else spec.overridden(tasks=whole.tasks)
        return spec

    def _tasks_named(self, name: Any) -> list[Any]:
        if not isinstance(name, str | os.PathLike):
            return [name]

        def is_named(entry: TaskEntry) -> bool:
            if not isinstance(entry.name, str | os.PathLike):
                return False
            is_its_file = os.path.realpath(self.base / entry.name) == os.path.realpath(name)
            return is_its_file or _spelt(name) in (_spelt(entry.name), _spelt(Path(entry.name).stem))

        labelled = [entry for entry in self.tasks if entry.label == name]
        named = list(filter(is_named, self.tasks))
        unlabelled = [entry for entry in named if not entry.label]
        # A spec's paths start from its own folder, and this one from here.
        is_elsewhere = self.base != Path() and os.path.exists(name)  # noqa: PTH110
        return labelled or unlabelled or named or [Path(name).absolute() if is_elsewhere else name]

    def _methods_named(self, name: Any) -> Iterator[Any]:
        """Commas part several names, unless they belong to a label."""
        if not isinstance(name, str):
            yield name
        elif titled := [entry for entry in self.methods if _spelt(entry.title) == _spelt(name)]:
            yield from titled
        elif "," in name:
            for part in name.split(","):
                yield from self._methods_named(part)
        elif name := name.strip():
            named = [each for each in self.methods if each.name == _spelt(name) or name in each.own_code]
            yield from named or _listed(name)

    @property
    def is_part(self) -> bool:
        """Whether options have picked its tasks or methods in place of those of a `whole` spec."""
        return self._whole is not None

    @property
    def whole(self) -> "Spec":
        return self._whole or self

    def asks_for(self, *keys: str) -> bool:
        """Say whether one of these keys must be of use. In a part, the spec's own may be for another part."""
        return not self.is_part or any(key in self.options for key in keys)

    @property
    def compares_methods(self) -> bool:
        return len(self.methods) > 1 or len(self.whole.methods) > 1

    @property
    def options(self) -> frozenset[str]:
        return self._options

    @property
    def keys_set(self) -> set[str]:
        layers = [self, *self.models, *self.tasks, *self.methods]
        # A task's name may be a DataFrame, which is neither true nor false.
        return {key for layer in layers for key, value in layer.given().items() if key != "name" and value}


def with_absolute_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    """A spec's paths start from its own folder, and those of options from the working folder."""
    paths = {"data_dir", "demos", "out"}
    choices = options.get("choices")
    if isinstance(choices, str | os.PathLike) and os.path.isfile(choices):  # noqa: PTH113
        paths.add("choices")
    return {
        name: Path(value).expanduser().absolute() if name in paths else value
        for name, value in options.items()
    }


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
