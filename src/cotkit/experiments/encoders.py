"""The roles in which a run uses small encoders, and how each is identified and tried."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from cotkit.models import embed, embedder_identity
from cotkit.models.cross_encoders import cross_encoder_identity, inferences, likenesses


class Role(NamedTuple):
    identity: Callable[[str], str]
    trial: Callable[[str], object]


ROLES = {
    "embedder": Role(embedder_identity, partial(embed, [""])),
    "cross_encoder": Role(cross_encoder_identity, partial(likenesses, [("", "")])),
    "entailer": Role(cross_encoder_identity, partial(inferences, [("", "")])),
}


def load_encoders(names: Mapping[str, str]) -> None:
    """Try each, so that a wrong one stops a job before any request, and no row's time includes loading."""
    for role, name in names.items():
        ROLES[role].trial(name)
