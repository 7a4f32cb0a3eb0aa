"""`cotkit serve`"""

from typing import Annotated

import typer

from cotkit.cli.output import say


def serve(
    context: typer.Context, model: Annotated[str, typer.Argument(help="A Hub id or a folder.")]
) -> None:
    """Start vLLM on loopback, with prefix caching. Flags after MODEL go to `vllm serve`."""
    from cotkit.models import launcher

    launcher.serve(model, context.args, lambda url: say(f"vLLM is ready. Use it with --url {url}"))
