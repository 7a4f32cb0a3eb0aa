def in_turn(*replies):
    remaining = iter(replies)
    return lambda body: next(remaining)


def token_limit(body):
    return body.get("max_tokens") or body["max_completion_tokens"]
