from cotkit.answers import read_answer, split_thought, trim_run_on
from tests.answers.tables import each

THOUGHTS = {
    "none": (" Five. ", "", "Five."),
    "closed": ("<think>\nFour?\n</think>\n\nFive.", "Four?", "Five."),
    "opened by the template": ("Four?</think>Five.", "Four?", "Five."),
    "never closed": ("<think>Four?", "Four?", ""),
    "empty": ("<think></think>Five.", "", "Five."),
    "two": ("<think>Three?</think><think>Four?</think>Five.", "Three?\nFour?", "Five."),
    "other tags": ("[THINK]Four?[/THINK]Five.", "Four?", "Five."),
    "the word alone": ("I think five.", "", "I think five."),
}

RUN_ONS = {
    "Q": ("She has 4.", "\n\nQ: How many has he?"),
    "same line": ("She has 4.", " Q: How many has he?"),
    "bold": ("The answer is 4.", "\n\n**Question 2:** How many has he?"),
    "problem": ("2 + 2 = 4", "\nProblem: Add 3 and 3."),
    "user": ("She has 4.", "\nUser: Thanks"),
    "stop token": ("She has 4.", "<|endoftext|>Once upon a time"),
    "after an echo": ("Q: How many?\nA: She has 4.", "\nQ: And he?"),
}

WHOLE = {
    "opening echo": "\nQ: How many?\nA: 4",
    "restated task": "Let us begin.\nQuestion: How many are left?\nThere are 4.",
    "introduced": "We are asked:\nQ: How many?\nThere are 4.",
    "inside a word": "See the FAQ: there are 4.",
    "a point named Q": "The point Q: (3, 4) is 5 away.",
}


@each(("reply", "thought", "final"), THOUGHTS)
def test_split_thought(reply, thought, final):
    assert split_thought(reply) == (thought, final)


@each(("reply", "run_on"), RUN_ONS)
def test_run_on_is_cut(reply, run_on):
    assert trim_run_on(reply + run_on) == reply


@each("reply", WHOLE)
def test_own_words_are_kept(reply):
    assert trim_run_on(reply) == reply


# What stands before a thought, between it and the final part, and after that.
FRAMES = {
    "gpt-oss": (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        "<|return|>",
    ),
    "gpt-oss, constrained": (
        "<|start|>assistant<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>",
        "",
    ),
    "gpt-oss, commentary": (
        "<|channel|>commentary to=functions.add<|message|>",
        "<|call|><|start|>assistant<|channel|>final<|message|>",
        "<|end|>",
    ),
    "gpt-oss without its tokens": ("analysis", "assistantfinal", ""),
    "Seed-OSS": ("<seed:think>", "</seed:think>", "<seed:eos>"),
    "Kimi": ("◁think▷", "◁/think▷", "<|im_end|>"),
    "Kimi K3": (
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        "<|close|>response<|sep|><|close|>message<|sep|>",
    ),
    "Gemma 4": ("<|channel>thought\n", "<channel|>", "<turn|>"),
    "Magistral": ("[THINK]", "[/THINK]", "</s>"),
    "Hunyuan A13B": ("<think>\n", "\n</think>\n<answer>\n", "\n</answer>"),
    "Hunyuan 4": ("<think:6124c78e>", "</think:6124c78e>", ""),
    "Command": ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    "ERNIE": ("<think>", "</think>\n<response>\n", "\n</response>"),
    "DeepSeek": ("<think>", "</think>", "<｜end▁of▁sentence｜>"),
    "MiniMax": ("<mm:think>", "</mm:think>", ""),
    "K2": ("<ifm|think_fast>", "</ifm|think_fast>", ""),
    "PLaMo": ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>", "<|plamo:tag|>"),
    "Inkling": (
        "<|message_model|><|content_thinking|>",
        "<|end_message|><|message_model|><|content_text|>",
        "<|end_message|>",
    ),
    "Muse": ("to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>", "<|eot|>"),
    "EXAONE": ("<thought>", "</thought>", "[|endofturn|]"),
    "OpenThinker": (
        "<|begin_of_thought|>",
        "<|end_of_thought|><|begin_of_solution|>",
        "<|end_of_solution|>",
    ),
}
PROSE_FRAMES = {
    "Granite": ("Here is my thought process: ", " Here is my response: ", ""),
    "Apriel": ("Here are my reasoning steps:\n", "[BEGIN FINAL RESPONSE]", "[END FINAL RESPONSE]<|end|>"),
    "opened by the template": ("", "<|end|><|start|>assistant<|channel|>final<|message|>", ""),
}
FINALS = [
    ("There are 32 pupils.", "number", 32),
    ("There are 3 rows of 10. Two more come. So there are 32.", "number", 32),
    ("Lima", "text", "Lima"),
    ("B", "choice", "B"),
    ("no", "yes_no", "no"),
]

READ = {
    "box": ("It is <|begin_of_box|>12<|end_of_box|>, after 3 days.", "number", 12),
    "box around a letter": ("Not A. <|begin_of_box|>C<|end_of_box|>", "choice", "C"),
    "box around a box": (r"<|begin_of_box|>\boxed{7}<|end_of_box|>", "number", 7),
    "box around a mark": ("<|begin_of_box|>The answer is Oslo<|end_of_box|>", "text", "Oslo"),
    "box around braces": ("<|begin_of_box|>} ]<|end_of_box|>", "text", "} ]"),
    "box in bold": ("Answer: **<|begin_of_box|>La Paz<|end_of_box|>**", "text", "La Paz"),
    "box around a formula": ("<|begin_of_box|>$x+1$<|end_of_box|>", "text", "x+1"),
    "later box": ("<|begin_of_box|>3<|end_of_box|>, no: <|begin_of_box|>4<|end_of_box|>", "number", 4),
    "empty box": ("<|begin_of_box|><|end_of_box|>", "text", None),
    "box that is cut off": ("There are 3 bags. So <|begin_of_box|>12", "number", None),
    "header": ("<|start_header_id|>assistant<|end_header_id|>\n\nLima<|eot_id|>", "text", "Lima"),
    "only a stop": ("<|im_end|>", "text", None),
    "final channel alone": ("finalThe answer is Lima.", "text", "Lima"),
    "analysis in lower case": ("analysiswe have 4.assistantfinal5", "number", 5),
    "the word analysis": ("analysis of variance", "text", "analysis of variance"),
    "a name in camel case": ("analysisResult", "text", "analysisResult"),
    "the word finally": ("finally", "text", "finally"),
    "Granite's words from another model": ("Here's my thought process: 3 + 4 = 7.", "number", 7),
    "a tag as the answer": ("The answer is `<div>`.", "text", "<div>"),
    "a longer word": ("<thinkpad> costs 900.", "number", 900),
    "an absolute value": (r"\boxed{0<|x|}", "text", "0<|x|"),
}


@each(("opening", "middle", "end"), FRAMES | PROSE_FRAMES)
def test_only_the_final_part_is_read(opening, middle, end):
    thought = "Maybe the answer is 14. Yes, the answer is A."
    read = [read_answer(opening + thought + middle + final + end, kind) for final, kind, _ in FINALS]
    assert read == [expected for _, _, expected in FINALS]


@each(("opening", "middle", "end"), FRAMES)
def test_a_thought_is_kept_apart_and_is_never_the_answer(opening, middle, end):
    assert split_thought(f"{opening}The answer is 14.{middle}15{end}")[0] == "The answer is 14."
    assert split_thought(f"{opening}The answer is 14.") == ("The answer is 14.", "")


@each(("reply", "kind", "expected"), READ)
def test_tokens_are_markup_and_words_are_not(reply, kind, expected):
    assert read_answer(reply, kind) == expected
