"""Ways to ask a model, and a key that must never be seen."""

import socket

import dspy

import cotkit

KEY = "sk-very-secret-0123"


def ask(lm, question="Add 2 and 3.", **options):
    with dspy.context(lm=lm):
        return cotkit.CoT("number", **options)(question=question).answer


def closed_port():
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        return own.getsockname()[1]
