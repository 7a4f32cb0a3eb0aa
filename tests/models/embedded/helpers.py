"""Requests, and the replies that transformers itself gives to them."""

from concurrent.futures import ThreadPoolExecutor

import torch
from dspy.lm15 import Config, Message, Request
from transformers import AutoModelForCausalLM, AutoTokenizer

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"

DEMOS = [
    text
    for n in range(2, 5)
    for text in (
        f"Q: Ann has {n} pens and buys {n + 3} more. How many pens has she?",
        f"Ann has {n} pens and buys {n + 3} more. {n} + {n + 3} = {2 * n + 3}. The answer is {2 * n + 3}.",
    )
]
QUESTIONS = [
    "Q: Ann has 7 pens and buys 9 more. How many pens has she?",
    "Q: Ann has 7 pens and buys 9 more. How many pens has she?",
    "Q: Ann has 7 pens and loses 2. How many are left?",
    "Q: A bus carries 30 people, of whom a third get off at the market and 4 at the school. Who is left?",
    "Hi",
    "Q: What is 6 times 7?",
]


def ask(*turns, system=None, **config):
    """Return a greedy request whose turns alternate, from the user's."""
    messages = [(Message.user, Message.assistant)[i % 2](text) for i, text in enumerate(turns)]
    return Request("model", messages, system, config=Config(**{"temperature": 0, "max_tokens": 12} | config))


def together(engine, requests):
    """Send the requests at once. Return each one's response or error."""
    with ThreadPoolExecutor(len(requests)) as threads:
        futures = [threads.submit(engine.complete, request) for request in requests]
    return [future.exception() or future.result() for future in futures]


def generated(model, requests):
    """Return the text, token count and logprobs of `generate` on each request alone, in float32."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    replies = []
    for request in requests:
        turns = [{"role": message.role, "content": message.text} for message in request.messages]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
        output = network.generate(
            **prompt,
            do_sample=False,
            max_new_tokens=request.config.max_tokens,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens = output.sequences[0, prompt["input_ids"].shape[1] :]
        logprobs = torch.cat(output.logits).log_softmax(-1).amax(-1).tolist()
        replies.append((tokenizer.decode(tokens, skip_special_tokens=True), len(tokens), logprobs))
    return replies
