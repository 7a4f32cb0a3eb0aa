from contextlib import ExitStack

import dspy
import pytest

import cotkit


@pytest.fixture
def model(serve):
    """Return a function that sets a fake model for the rest of the test, and gives its server."""
    with ExitStack() as contexts:

        def start(reply, **options):
            server = serve(reply, **options)
            lm = cotkit.connect(url=server.url, num_retries=0, cache=False)
            contexts.enter_context(dspy.context(lm=lm))
            return server

        yield start
