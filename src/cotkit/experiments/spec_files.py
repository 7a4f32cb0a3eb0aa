"""Read a spec from a TOML file, or from those that ship with cotkit."""

import os
import tomllib
from pathlib import Path
from typing import Any

from cotkit.data import decoded
from cotkit.errors import InputError
from cotkit.experiments.spec import Spec

MAX_BYTES = 1_000_000
SHIPPED = {path.stem: path for path in sorted((Path(__file__).parent / "specs").glob("*.toml"))}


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


def summary(name: str) -> str:
    """Return what a shipped spec is for: the first line of its comment."""
    return SHIPPED[name].read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is over the limit of {MAX_BYTES:,} bytes for a spec. Put data in a file of its own."
            )
        return tomllib.loads("\n".join(decoded(path).splitlines()))
    except OSError as error:
        raise InputError(f"Cannot read the spec {path}: {error.strerror}. Check the path.") from error
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a spec. Flatten it.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. "
            "Write text in straight quotes, spaces plain, paths with /, and decimals with a point."
        ) from error
