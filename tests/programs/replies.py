def in_turn(*replies):
    remaining = iter(replies)
    return lambda body: next(remaining)


def token_limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]


def asks_if_present(body):
    """Say whether a request is the closed question on an optional output."""
    return body["messages"][0]["content"] == "Answer Yes or No."
