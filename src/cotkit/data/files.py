"""Goes when its last user imports `decoded` from `cotkit.data`."""

from cotkit.data.user_files import decoded

__all__ = ["decoded"]
