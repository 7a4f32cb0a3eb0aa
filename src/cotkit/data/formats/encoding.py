"""Turn a file's bytes into text."""

import re
from pathlib import Path

from cotkit.data.formats import limits
from cotkit.errors import InputError

_NAME_IT = "name its encoding, as in --encoding utf-8 (for text with colour codes) or --encoding mac_roman"
# A table that was copied out of a chat comes inside a Markdown code block.
_CODE_BLOCK = re.compile(r"\s*```\w*(?=[\r\n])(.*[\r\n])```\s*", re.S)


def read_text_file(path: Path) -> str:
    """Return the text of a file, in whichever encoding it was saved."""
    return decode_file(path, None)[0]


def decode_file(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return a file's text and its encoding, which is told from the content unless it is given."""
    import chardet

    limits.check_size(path)
    content = path.read_bytes()
    # Given every code page to choose from, chardet misreads the £ and ½ of short files.
    encoding = (
        encoding
        or chardet.detect(
            content,
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            exclude_encodings=["koi8-r", "koi8-u"],
            prefer_superset=True,
            max_bytes=limits.MAX_BYTES,
            no_match_encoding=None,
            compat_names=False,
        )["encoding"]
    )
    if encoding is None:
        raise InputError(
            f"{path} is not text in an encoding that cotkit can tell. Correct its suffix, or {_NAME_IT}."
        )
    try:
        return content.decode(encoding), encoding
    except LookupError as error:
        raise InputError(
            f"Unknown encoding {encoding!r}. Give one such as utf-8, cp1254 or mac_roman."
        ) from error
    except ValueError as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"{path} is not valid {encoding}: {cause}. Save it again, or {_NAME_IT}.") from error


def unwrapped(text: str) -> str:
    """Drop what is no part of the content: padding NULs, the Ctrl-Z that ends a DOS file, a code fence."""
    text = text.replace("\0", "").lstrip("\ufeff").removesuffix("\x1a")
    block = _CODE_BLOCK.fullmatch(text)
    return block[1] if block else text
