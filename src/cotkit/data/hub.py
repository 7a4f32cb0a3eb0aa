"""Read a data set from the Hugging Face Hub, or from a folder in its layout."""

from cotkit.data.objects import split_table
from cotkit.data.table import Table
from cotkit.data.wanted import Wanted
from cotkit.errors import InputError


def read_hub(name: str, config: str | None, wanted: Wanted) -> Table:
    """Return one split of the data set `name` as a table."""
    import datasets

    wanted.refuse(f"The data set {name} is not a text file", "encoding")
    try:
        splits = datasets.load_dataset(name, config)
    except Exception as error:  # It raises unrelated types for the network, the name and the content.
        cause = " ".join(str(error.__cause__ or error).split())[:400].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot load the data set {name!r}: {cause}. Check the name and the connection, write "
            f"{name}:CONFIG to choose a configuration, or pass the path of a file."
        ) from error
    return split_table(splits, name, wanted)
