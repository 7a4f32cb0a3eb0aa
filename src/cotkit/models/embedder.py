"""The earlier name of `encoders`."""

from cotkit.models.encoders import *  # noqa: F403
