"""What reaches the model through templates that behave as those of the common families do."""

import copy

import pytest

from cotkit.errors import RequestError
from cotkit.models.embedded.prompts import encode
from tests.models.embedded.helpers import ask


def template(content="turn.content", before="", opening=""):
    return (
        f"{before}{{% for turn in messages %}}[{{{{ turn.role }}}}]\n{{{{ {content} }}}}[end]{{% endfor %}}"
        f"{{% if add_generation_prompt %}}[assistant]\n{opening}{{% endif %}}"
    )


TEMPLATES = {
    "keeps a message as it is": template(),
    "trims": template("turn.content | trim"),
    "opens a thought, and drops old ones": template(
        "turn.content.split('</think>')[-1]", opening="<think>\n"
    ),
    "has no system role": template(
        "turn.content | trim",
        "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}",
    ),
    "reads parts alone": template("turn.content | selectattr('text') | map(attribute='text') | join | trim"),
}
CUES = [
    "The label is",
    "The label is ",
    "The label is 1",
    "Labels:\n",
    "  x = ",
    "<think>Hm.</think> So ",
    " ",
]


@pytest.fixture(scope="module")
def prompt(tokenizer):
    own = copy.deepcopy(tokenizer)

    def written(template, request):
        own.chat_template = template
        return own.decode(encode(own, request), clean_up_tokenization_spaces=False)

    return written


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
@pytest.mark.parametrize("cue", CUES)
def test_a_continued_message_reaches_the_model_as_written(prompt, template, cue):
    request = ask("Which?", cue, extensions={"continue_final_message": True})
    assert prompt(template, request) == f"[user]\nWhich?[end][assistant]\n{cue}"


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_question_ends_as_the_template_opens_a_reply(prompt, template):
    opening = "<think>\n" if "<think>" in template else ""
    assert prompt(template, ask("Which?")) == f"[user]\nWhich?[end][assistant]\n{opening}"


def test_a_refusal_of_the_system_role_is_passed_on(prompt):
    request = ask("Which?", "It is ", system="Be brief.", extensions={"continue_final_message": True})
    with pytest.raises(RequestError, match="System role not supported"):
        prompt(TEMPLATES["has no system role"], request)


DATES = {
    "{{ strftime_now('%d %B %Y') }}": "01 January 2026",
    "{% set form = '%Y-%m-%d %H:%M' %}{{ strftime_now(form) }}": "2026-01-01 00:00",
    "{% if strftime_now is defined %}{{ strftime_now('%A, %b %-d') }}{% endif %}": "Thursday, Jan 1",
    "  {% set day = strftime_now('%d') | int %}\n{{ day + 1 }}": "2",
    "\nNo date": "\nNo date",
}


@pytest.mark.parametrize(("before", "expected"), DATES.items())
def test_the_date_is_the_same_each_day(prompt, before, expected):
    assert prompt(template(before=before), ask("Hi")).partition("[user]")[0] == expected
