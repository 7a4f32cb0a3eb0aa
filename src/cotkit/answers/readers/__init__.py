"""`check_kind` is in `cotkit.answers`."""

from cotkit.answers import check_kind as check_kind
