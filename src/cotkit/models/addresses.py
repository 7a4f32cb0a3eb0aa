"""A server's address: whether it is one, how to print it, and which key it may be sent."""

import os
import re
from urllib.parse import urlsplit

from cotkit.errors import InputError

DEFAULT_VARIABLE = "VLLM_API_KEY"
OPENAI_VARIABLE = "OPENAI_API_KEY"


def checked_variable(name: str | None) -> str:
    if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):  # It may be the key, given by mistake.
        raise InputError("key_variable is no name in capitals. Put the key in a variable, and give its name.")
    return name or DEFAULT_VARIABLE


def checked_url(url: str, variable: str = DEFAULT_VARIABLE) -> str:
    """Return the address of a server's API.

    >>> checked_url("http://localhost:8000/")
    'http://localhost:8000/v1'
    """
    # A URL is stored and printed, so one that may hold a secret is refused without being repeated.
    if "@" in url or "?" in url:
        raise InputError(f"The URL holds a user name or a query. Remove it, and put the key in {variable}.")
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/v1'}"
    except ValueError:
        pass
    raise InputError("The URL is not a server's address. Write it like http://localhost:8000/v1.")


def redacted_url(url: str) -> str:
    """Return any address without its user name, password, query and fragment.

    >>> redacted_url("postgresql://ann:s3/cr@t@db:5432/runs?sslpassword=x")
    'postgresql://db:5432/runs'
    """
    # `urlsplit` would take part of a password for the host, if it holds a slash or a hash unescaped.
    scheme = found[0] if (found := re.match(r"\s*[\w+.-]+://", url)) else ""
    rest = url.removeprefix(scheme)
    if not rest.startswith("/"):
        credentials, _, rest = rest.rpartition("@")
        if "?" in credentials:  # Either side of the @ may be the secret.
            return f"{scheme}..."
    return scheme + re.split(r"[?#;]", rest)[0]


def variable_for(url: str, variable: str = DEFAULT_VARIABLE) -> str:
    """Return the name of the one environment variable whose key `url` may be sent."""
    parts = urlsplit(url)
    is_openai = parts.scheme == "https" and parts.netloc.lower() in ("api.openai.com", "api.openai.com:443")
    return OPENAI_VARIABLE if is_openai else variable


def key_in(variable: str) -> str:
    """Return the key that an environment variable holds, or an empty string."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"The key holds characters that no key has. Set {variable} again.")
    return key
