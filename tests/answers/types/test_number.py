import pytest

from cotkit.answers import read_answer
from tests.answers.tables import each

NOTATION = {
    "commas and decimals": ("The answer is 1,234,567.89.", 1234567.89),
    "Indian grouping": ("The answer is Rs. 1,25,000.", 125000),
    "spaces for commas": ("The answer is 12 500.", 12500),
    "narrow space": ("The answer is 12\u202f500 kg.", 12500),
    "LaTeX thin space": (r"\boxed{10\,000}", 10000),
    "LaTeX negative space": (r"\boxed{9,\!500}", 9500),
    "decimal comma": ("The answer is 2,5 litres.", 2.5),
    "comma after the number": ("The answer is 250, since 5 rows hold 50.", 250),
    "pounds": ("The bill comes to £72.40.", 72.4),
    "currency after": ("The answer is 45€.", 45),
    "currency code": ("The answer is USD 300.", 300),
    "minus after the currency": ("The answer is $-12.50.", -12.5),
    "minus before LaTeX currency": (r"\boxed{-\$8}", -8),
    "en dash": ("The answer is –4 °C.", -4),
    "negative in words": ("The answer is negative five.", -5),
    "minus in words": ("The answer is minus 3.", -3),
    "unmarked minus in words": ("The temperature ends at minus 6 degrees.", -6),
    "spaced minus in a box": (r"\boxed{- 14}", -14),
    "plus sign": ("The answer is +9.", 9),
    "dash after the label": ("Answer - 27", 27),
    "bullet after the label": ("Answer:\n- 27 apples", 27),
    "negative without a leading zero": ("The answer is -.5", -0.5),
    "negative fraction": ("The answer is -3/4.", -0.75),
    "spaced fraction": ("The answer is 5 / 8.", 0.625),
    "vulgar fraction": ("The answer is 2½ hours.", 2.5),
    "lone vulgar fraction": ("The answer is ¾.", 0.75),
    "negative vulgar fraction": ("The answer is -½.", -0.5),
    "negative mixed number": ("The answer is -1 1/4.", -1.25),
    "LaTeX mixed number": (r"\boxed{2\frac{3}{4}}", 2.75),
    "tfrac": (r"So we get $\tfrac12$.", 0.5),
    "over": (r"The answer is ${3 \over 4}$.", 0.75),
    "sign in the numerator": (r"\boxed{\frac{-3}{5}}", -0.6),
    "exponent": ("The answer is 1.5e3.", 1500),
    "power of ten": (r"The answer is $3.2 \times 10^{4}$.", 32000),
    "superscript power of ten": ("The answer is 4 × 10⁻³ m.", 0.004),
    "millions": ("The answer is $2.5 million.", 2500000),
    "LaTeX percent": (r"\boxed{12.5\%}", 12.5),
    "percent in words": ("The answer is 40 percent.", 40),
    "superscript unit": ("The tank holds 27 m³.", 27),
    "unit with a bare digit": ("The area is 48 cm2.", 48),
    "LaTeX unit": (r"\boxed{36 \text{ cm}^2}", 36),
    "unit with a power": ("The answer is 9.8 m/s^2.", 9.8),
    "joined unit": ("The answer is 15km.", 15),
    "degrees": (r"\boxed{45^\circ}", 45),
    "formula": ("It releases 44 g of CO2.", 44),
    "hyphenated unit": ("So it is a 12-hour shift.", 12),
    "ordinal": ("The answer is the 14th day.", 14),
    "hundreds in words": ("The answer is one hundred and five.", 105),
    "thousands in words": ("The answer is two thousand three hundred forty-one.", 2341),
    "zero in words": ("All 5 are gone. The answer is zero.", 0),
    "capital word": ("Answer: Twelve", 12),
    "fraction in words": ("The answer is three quarters.", 0.75),
    "one half": ("The answer is one half.", 0.5),
    "dozen": ("The answer is a dozen.", 12),
    "only words": ("She has eleven marbles left.", 11),
    "words conclude digits": ("There were 9 ducks and 2 left. Seven ducks remain.", 7),
    "full-width decimal": ("答案是３．５。", 3.5),
    "full-width thousands": ("The answer is １，２００.", 1200),
    "Arabic-Indic digits": ("The answer is ٤٢.", 42),
    "large integer is exact": ("The answer is 12345678901234567891.", 12345678901234567891),
}

MARKS = {
    "a final result that is given": ("The final result is 69.\nUndo it: 63 / 7 = 9\nSo your number is 9.", 9),
    "a final result that is checked": ("The final result is 9.\nWe can verify that 9 * 7 = 63 holds.", 9),
    "final answer": ("The final answer is $72$. I hope it is correct.", 72),
    "colon after is": ("The answer is: 19", 19),
    "value on the next line": ("The answer is:\n\n19\n\nIt took 3 steps.", 19),
    "heading": ("### Final Answer\n**88** pages, read in 4 days", 88),
    "capitals": ("FINAL ANSWER: 6", 6),
    "tags": ("<answer>\n23\n</answer>\nThat took 2 steps.", 23),
    "JSON": ('{"answer": 14, "reasoning": "7 pairs of 2"}', 14),
    "JSON string": ('```json\n{"reasoning": "5 * 300", "answer": "1,500"}\n```', 1500),
    "fields on one line": ("[[ ## reasoning ## ]] 3 by 4 [[ ## answer ## ]] 12 [[ ## completed ## ]]", 12),
    "hashes with commas": ("So 3 * 400.\n#### 1,200", 1200),
    "hashes and a negative": ("#### -3", -3),
    "hashes as a heading": ("#### Step 1\nAdd 2 and 3.\n#### Step 2\nSo she has 5 pens.", 5),
    "calculator notes": ("She has 4*6=<<4*6=24>>24 eggs.", 24),
    "equation in a box": (r"\boxed{x = 11}", 11),
    "nested braces": (r"\boxed{\textbf{\text{62}}}", 62),
    "later box corrects": (r"\boxed{10} is what I had, but one is missing: \boxed{11}", 11),
    "empty box of the prompt": (r"So \boxed{8}. I put it in \boxed{} as asked.", 8),
    "mark after the value": ("So 42 is the answer, after 3 tries.", 42),
    "variable": ("The answer is x = 4.", 4),
    "approximately": ("The answer is approximately 3.14.", 3.14),
    "chain of equations": ("The answer is 2 * (3 + 4) = 2 * 7 = 14.", 14),
    "equation with units": ("The answer is 5 boxes x 12 eggs = 60 eggs.", 60),
    "fraction and its decimal": ("The answer is 1/4 = 0.25.", 0.25),
    "working after the value": ("The answer is 30 (5 * 6).", 30),
    "value equals its working": ("The answer is 30 = 5 * 6.", 30),
    "equation in the reason": ("The answer is 8 because 8 * 3 = 24.", 8),
    "other unit in brackets": ("The answer is 90 minutes (1.5 hours).", 90),
    "same quantity twice": ("The answer is 1/2 or 50%.", 0.5),
    "out of": ("The answer is 7 out of the 20 pupils.", 7),
    "rejected number after": ("The answer is 12, not 15.", 12),
    "rejected number first": ("The answer is not 15 but 12.", 12),
    "sentence after the label": ("Answer: After 3 days, Tom has 18 coins.", 18),
    "supposed answer": ("The answer is 6. If the answer is 7, the total is off.", 6),
    "correction without a mark": ("The answer is 20. Wait, that's wrong. It should be 24.", 24),
    "correction with actually": ("The answer is 20. Actually, it's 24.", 24),
    "correction after wait": ("The answer is 20. Wait, one crate is empty, so it is 15.", 15),
    "correction after oops": ("The answer is 9. Oops, I forgot the 2 extra. So 11.", 11),
    "result label": ("Result: 12\nSteps: 3", 12),
    "share in words": ("The answer is 50 percent of 8, which is 4.", 4),
    "finished sum in words": ("The answer is twelve plus seven, which is nineteen.", 19),
    "times that multiplies nothing": ("The answer is three times a day.", 3),
    "wait that only checks": ("The answer is 20. Wait, let me check: 20 * 3 = 60. Good.", 20),
    "verification": ("**Answer: 9**\n\nVerification: 9 + 4 = 13.", 9),
    "confidence": ("Answer: 31\nConfidence: 95%", 31),
    "other answer dismissed": ("The answer is 9. A common wrong answer is 10.", 9),
    "run-on question": ("The answer is 3.\nQuestion: What is 4 + 4?\nAnswer: 8", 3),
    "run-on in the same line": ("The answer is 3. Q: What is 4 + 4? A: The answer is 8.", 3),
    "run-on chat turn": ("She has 3.<|im_end|>\n<|im_start|>user\nWhat is 9 + 9?", 3),
    "echoed question": ("Q: What is 4 + 4?\nA: 4 + 4 = 8. The answer is 8.", 8),
    "box inside a thought": ("<think>\\boxed{5}</think>It is 6.", 6),
    "empty thought": ("<think>\n\n</think>\n\n17", 17),
    "loop": ("The answer is 5. " * 50 + "The answer is", 5),
}

UNMARKED = {
    "bare": ("42", 42),
    "subtraction": ("That leaves 15-9=6", 6),
    "result, then terms": ("So 6 * 7 = 42 seats in the 6 rows.", 42),
    "circumstance after": ("Therefore, he earns $96 in 8 hours.", 96),
    "circumstance first": ("After 5 weeks she has 60 stamps.", 60),
    "means after": ("She saves $6 by buying 3 packs.", 6),
    "bold": ("The 3 friends pay **$14** each for 2 pizzas.", 14),
    "computed just before": ("4 * 9 = 36.\nShe needs 36 eggs for 4 cakes.", 36),
    "aside": ("She has 18 left (of 30 at first).", 18),
    "working in brackets": ("He changes 10 tyres a day (5 x 2).", 10),
    "condition after": ("He has 250 minutes left if the month has 30 days.", 250),
    "missing fact assumed": ("The tax is not given, so the total stays 40.", 40),
    "result after a doubt": ("We cannot know the order. Still, 3 + 4 = 7. She has 7 pens.", 7),
    "inches": ("The board is 12 in", 12),
    "check after": ("She has 17 pens.\nCheck: 17 + 3 = 20.", 17),
    "check in the same line": ("She has 8 left. To check, 8 + 4 = 12.", 8),
    "let's check": ("So x = 6.\nLet's check: 6 * 4 = 24, which matches.", 6),
    "note within the working": ("She has 3 bags. Note that each holds 4. She has 12 apples.", 12),
    "label heads the working": ("Answer: 3 * 4 = 12. Then 12 + 5 = 17.", 17),
    "things missing, not facts": ("Now 4 pieces are missing from the puzzle.", 4),
    "closing courtesy": ("She has 17 pens. Let me know if one step is unclear!", 17),
    "list numbers": ("1. Add them to get 12.\n2. That is all.", 12),
    "commas between numbers": ("The piles hold 3, 4, and 5, making 12", 12),
    "doubt overcome": ("I can't tell at once. Adding up, 3 + 4 = 7.", 7),
}

NO_ANSWER = {
    "blank": " \n\t",
    "punctuation": "...",
    "no number": "Add the apples to the pears.",
    "number word in passing": "There are two ways to do it. " + "Think it over. " * 20,
    "pronoun one": "No one knows how many there are.",
    "cut off after the mark": "There are 3 bags of 4. The answer is",
    "cut off in a box": r"There are 3 bags of 40. So \boxed{12",
    "cut off in a sum": "The total is 12 +",
    "cut off at the equals sign": "The total is 12 * 4 =",
    "cut off in a sentence": "He walks 7 hours. Then we add the",
    "sentence in a loop": "She has " + "1, 2, " * 1000 + "3",
    "unfinished sum": "The answer is 12 + 7.",
    "unfinished sum in words": "The answer is twelve plus seven.",
    "unmarked sum in words": "So she has twelve times two.",
    "thought only": "<think>The answer is 4.</think>",
    "second thought is open": "<think>4</think><think>The answer is 5",
    "hedge": "The answer is either 5 or 6.",
    "range": "The answer is 10-12.",
    "between": "The answer is between 3 and 4.",
    "division by zero": "The answer is 5/0.",
    "root": r"\boxed{2\sqrt{3}}",
    "pi": "The answer is 4π.",
    "clock time": "The answer is 3:45.",
    "JSON null": '{"reasoning": "3 bags", "answer": null}',
    "cannot be determined": "There are 12 boys. The answer cannot be determined.",
    "not enough information": "There is not enough information to price the 4 pens.",
    "apology": "Sorry, I can't help with question 7.",
    "refusal, then a number": "I cannot answer this. The problem lists only 2 of the prices.",
    "missing fact": "The problem does not say how many of the 30 pupils are girls.",
    "asks for a fact": "I need the price of the 3 pens to answer.",
    "does not understand": "Sorry, I don't understand question 2.",
    "not known": "There are 3 bags. The answer is not known.",
    "empty field": "There are 3 bags.\n[[ ## answer ## ]]\n\n[[ ## completed ## ]]",
    "hedge of three": "The answer is 2, 3, or 4.",
    "two units": "The answer is 6 feet 2 inches.",
    "two units, unmarked": "It takes 2 hours and 30 minutes.",
    "asks back": "Did you mean 12 apples?",
    "endless digits": "The answer is " + "9" * 5000,
    "endless exponent": "The answer is 1e999999999.",
}


@each(("reply", "expected"), NOTATION | MARKS | UNMARKED)
def test_number(reply, expected):
    answer = read_answer(reply, "number")
    assert (answer, type(answer)) == (expected, type(expected))


@each("reply", NO_ANSWER)
def test_no_number(reply):
    assert read_answer(reply, "number") is None


# Each is read after "The answer is", after "Answer:" and in a box.
BOUNDS = [
    *["<60", "> 5", ">=12", "≤ 7", "≥3", "⩾ 3", "x > 4", "n <= 9", "x != 2", "2 < x < 5", "7 < x", "50+"],
    *[r"$x \geq 3$", r"\leq 10", r"x \neq 0", r"\lt 4", r"0 \le t \le 1", r"\text{at least } 6", "&lt;8"],
    *[
        "less than 8",
        "at least 12",
        "at most $40",
        "no more than 9",
        "fewer than ten",
        "over 100",
        "under 5%",
    ],
    *["up to 30", "just below 2.5", "greater than or equal to 4", "5 or more", "18 or over", "12 at most"],
    *["20 years or less", "in excess of 70", "above -3", "more than 25 apples", "10 or more pens"],
    *["a minimum of 5", "any value above 7"],
]
SEVERAL = [
    *["(2, 6)", "(2,6)", "[1, 4)", r"\left(-1, 3\right)", r"(-\infty, 3]", r"[2, \infty)", "(100,200)"],
    *[r"\{1, 2, 3\}", "1,2,3", "-3, 5", "2 and 7", "4; 9", "x = 2, y = 3", "x = 1 or x = 4", "(x, 3)"],
    *[r"\left(\frac{1}{2}, 3\right)", r"(3, \frac{\pi}{2})", r"\pm 3", "±2", r"1 \pm \sqrt{2}", "+/-4"],
    *["10–12", "10 to 12", "from 3 to 5", "3~5", "3 cm and 5 cm", r"2 \text{ or } 3", "x_1 = 2, x_2 = 5"],
    *[r"\begin{pmatrix} 4 \\ 9 \end{pmatrix}", r"\langle 1, 2 \rangle", "3, 3", "1.5, 2.5", "[0, 100]"],
    *[r"2, \sqrt{3}", "5 (or 6)", "5, possibly 6"],
]
FORMULAS = ["x + 1", "3k+1", r"\log 2", "3.11.2", "n/2", "1 - x", "2 + 3i"]
VALUES = {
    "(12)": 12,
    "(1,000)": 1000,
    "<60>": 60,
    "-> 8": 8,
    "=> 8": 8,
    "5 more than Tom": 5,
    "~60": 60,
    "12, 3 more than Tom": 12,
    "30, which is more than 25": 30,
    "40 over 5 days": 40,
    "x = -2": -2,
    "2{,}5": 2.5,
    "1,250": 1250,
    "9<br>": 9,
    "0.5, or more precisely half": 0.5,
    "7 (3, as before)": 7,
}
SENTENCES = {
    "So there are more than 25 pupils.": None,
    "It takes at least 3 hours.": None,
    "So the point is (2, 6).": None,
    "The roots are -3 and 5.": None,
    "Therefore x = 2 or x = 3.": None,
    "The answer is less than 60, since 5 * 13 = 65.": None,
    "The answer is at least 12. We have 3 boxes.": None,
    r"\boxed{-3,5}": None,
    r"\boxed{5!}": None,
    r"The roots are $\boxed{-3}$ and $\boxed{5}$.": None,
    '{"answer": [2, 6]}': None,
    "<result>12</result>": 12,
    "So she needs at least 7 buses.": 7,
    "That adds up to 25.": 25,
    "The answer is at least 6.4, so we take 7.": 7,
    "The answer must be less than 60. So it is 7 * 8 = 56.": 56,
    "Since 30 > 25, she keeps 30.": 30,
    "In 2020, 15 people came.": 15,
    "The sum of 3 and 5 is 8.": 8,
    "Answer:\n> 42": 42,
    "The answer is 5!": 5,
}
HEDGES = [
    *[
        "A/C",
        "A / C",
        "(A)/(C)",
        "b/d",
        "A, C",
        "A & C",
        "B and D",
        "A and/or B",
        "AC",
        "A-C",
        "A; B",
        "[A, C]",
    ],
    *["copper/zinc", "copper or zinc", "a or c", "A|B", "N/A", "A) copper / C) tin", "B (zinc)/C"],
]


def read_in_each_mark(words, kind, choices=()):
    marks = ("The answer is {}.", "**Answer:** {}", "So $\\boxed{{{}}}$.")
    return [read_answer(mark.format(words), kind, choices) for mark in marks]


@pytest.mark.parametrize("words", BOUNDS + SEVERAL + FORMULAS)
def test_a_bound_or_a_part_is_no_value(words):
    assert read_in_each_mark(words, "number") == [None] * 3


@pytest.mark.parametrize(("words", "value"), VALUES.items())
def test_a_value_that_looks_like_one(words, value):
    assert read_in_each_mark(words, "number") == [value] * 3


@pytest.mark.parametrize(("reply", "expected"), SENTENCES.items())
def test_sentences(reply, expected):
    assert read_answer(reply, "number") == expected


@pytest.mark.parametrize("words", HEDGES)
def test_several_options_are_no_choice(words):
    assert read_in_each_mark(words, "choice", ["copper", "zinc", "tin", "lead"]) == [None] * 3
