"""Chat templates that behave as those of the common families do, and a model that sees only their text."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

from tests.fake_vllm import FakeVllm, Raw, Refuses

END = "<|end|>"
THOUGHT = f"We need to weigh it. {'Is it 3, or sales, or No? ' * 6}</think>\n\n"


def template(content="m.content", *, each="", opening="", turns="messages"):
    return (
        f"{{% for m in {turns} %}}{each}<|{{{{ m.role }}}}|>{{{{ {content} }}}}{END}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}<|assistant|>{opening}{{% endif %}}"
    )


_UNLESS_OFF = "{% if enable_thinking is false %}<think></think>{% else %}<think>{% endif %}"
_NO_SYSTEM = "{% if m.role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"


@dataclass
class Family:
    template: str = template()
    owner: str = "vllm"
    thinks: bool = False  # It opens a thought itself.
    parses: bool = False  # The server files a thought apart.
    continues: bool = True  # Otherwise the server starts a new message, with no word.
    refuses: dict = field(default_factory=dict)  # The message for each field.


MISTRAL = {"chat_template_kwargs": "chat_template is not supported for Mistral tokenizers."}
NO_GRAMMAR = {"structured_outputs": "This backend cannot compile the grammar."}
FAMILIES = {
    "plain": Family(),
    "Llama 3 trims": Family(template("m.content | trim")),
    "Gemma 2 has no system role": Family(template("m.content | trim", each=_NO_SYSTEM)),
    "Phi-3 skips the system turn": Family(template(turns="messages if m.role != 'system'")),
    "Qwen 3.5 trims, and opens a thought": Family(
        template("m.content | trim", opening=_UNLESS_OFF), parses=True
    ),
    "R1 always opens a thought": Family(template("m.content | trim", opening="<think>")),
    "gpt-oss thinks, whatever was begun": Family(thinks=True, parses=True, continues=False),
    "Qwen 3 on Ollama": Family(owner="library", thinks=True, parses=True),
    "R1 on SGLang": Family(template(opening="<think>"), owner="sglang"),
    "Mistral takes no template options": Family(refuses=MISTRAL),
    "no grammars": Family(refuses=NO_GRAMMAR),
    "neither": Family(refuses=MISTRAL | NO_GRAMMAR),
    "a prefill is ignored": Family(continues=False),
}


def tokens(text):
    return re.findall(r"</?think>|<\|end\|>| ?[A-Za-z]+|.", text, re.DOTALL)


class FamilyServer(FakeVllm):
    """`mind` maps a prompt, and the words begun for the model, to the chance of each way to go on.

    Beside each token of a thought, `stray` is listed with a tiny chance.
    """

    def __init__(self, family, mind, stray="Hm"):
        super().__init__(self._complete, owner=family.owner)
        self.family, self.mind, self.stray = family, mind, stray
        if "<think>" in family.template:
            self.prompt_ending = ["<|assistant|>", "<think>"]

    def prompt(self, body):
        continued = self.family.continues and body.get("continue_final_message", False)
        [text], _ = render_jinja_template(
            [body["messages"]],
            chat_template=self.family.template,
            continue_final_message=continued,
            add_generation_prompt=not continued,
            **body.get("chat_template_kwargs", {}),
        )
        return text

    def counted(self, body):
        try:
            return len(tokens(self.prompt(body)))
        except TemplateError:
            return 0

    def _complete(self, body):
        if refused := [message for name, message in self.family.refuses.items() if name in body]:
            return Refuses(400, refused[0])
        try:
            prompt = self.prompt(body)
        except TemplateError as error:
            return Refuses(400, str(error))
        begun = prompt.rpartition("<|assistant|>")[2].removeprefix("<think></think>")
        thought = THOUGHT if begun == "<think>" else f"<think>{THOUGHT}" * (self.family.thinks and not begun)
        ways = self.mind(prompt, "" if thought else begun)
        steps = [{token: 0.998, self.stray: 0.001} for token in tokens(thought)] + _steps(ways)
        steps = steps[: body["max_tokens"]]
        said = "".join(next(iter(step)) for step in steps)
        message = {"role": "assistant", "content": said.removesuffix(END)}
        if thought and self.family.parses:
            reasoning, _, content = message["content"].removeprefix("<think>").partition("</think>")
            message |= {"reasoning": reasoning, "content": content}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if END in said else "length"}
        if body.get("logprobs"):
            choice["logprobs"] = {"content": [_listed(step, body.get("top_logprobs", 0)) for step in steps]}
        usage = {"prompt_tokens": self.counted(body), "completion_tokens": len(steps)}
        return Raw({"id": "reply", "model": body["model"], "choices": [choice], "usage": usage})


def _steps(ways):
    """Return the chances of the next token at each step of the greedy reply."""
    paths, steps = [(tokens(text + END), chance) for text, chance in ways.items()], []
    while paths:
        following = Counter()
        for path, chance in paths:
            following[path[0]] += chance
        steps.append({token: chance / following.total() for token, chance in following.most_common()})
        paths = [
            (path[1:], chance) for path, chance in paths if path[1:] and path[0] == next(iter(steps[-1]))
        ]
    return steps


def _listed(step, count):
    top = [{"token": token, "logprob": math.log(chance)} for token, chance in step.items()]
    return top[0] | {"top_logprobs": top[:count]}
