"""A scripted model for `Extract`."""

import json
import re

from tests.fake_vllm import Says
from tests.programs.replies import asks_if_present


def is_copying(body):
    return body["messages"][0]["content"].startswith("Copy each field's value")


def row_in(body):
    """Return the text of the last input that a request shows."""
    return re.findall(r'(?ms)^\w[\w ]*: "(.*?)"$', body["messages"][-1]["content"])[-1]


def quoting(said, stated=0.9, chance=0.99):
    """Reply with `said`, and say Yes with the chance `stated`. Each may be a function of the row's text."""

    def reply(body):
        def given(each):
            return each(row_in(body)) if callable(each) else each

        if asks_if_present(body):
            top = {"Yes": given(stated), "No": 1 - given(stated)}
            word = max(top, key=top.get)
            return Says(word, "length", top=top) if chance else Says(word, chance=None)
        words = given(said)
        if isinstance(words, Says):
            return words
        return Says(words if isinstance(words, str) else json.dumps(words, ensure_ascii=False), chance=chance)

    return reply
