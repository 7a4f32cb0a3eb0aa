"""Run a test once for each row of a table. The expected values in these tables are model-labelled."""

import pytest


def each(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=table)
