import pytest

from cotkit.answers import format_answer, same_answer
from cotkit.errors import InputError
from tests.answers.tables import each

SAME = {
    "commas": ("1,000", 1000.0, "number"),
    "string gold": (39, "39.0", "number"),
    "currency": (5.5, "$5.50", "number"),
    "fraction gold": (0.75, "3/4", "number"),
    "three decimals of an endless gold": (0.667, "0.6666666666666666", "number"),
    "two decimals of an endless gold": (1.33, 4 / 3, "number"),
    "last digit of a float": (2 / 3, 0.6666666666666667, "number"),
    "float noise": (0.3, 0.1 + 0.2, "number"),
    "exponent": (1e-7, "1e-07", "number"),
    "zero": (0, "-0.0", "number"),
    "letter case": ("B", "(b)", "choice"),
    "true": ("yes", "True", "yes_no"),
    "zero for no": ("no", 0, "yes_no"),
    "case, spaces and a full stop": ("New  York", " new york.", "text"),
    "composed accent": ("cafe\u0301", "café", "text"),
    "number as text": ("12", 12.0, "text"),
}

DIFFERENT = {
    "no answer": (None, 0, "number"),
    "no answer and no gold": (None, None, "text"),
    "sign": (-5, 5, "number"),
    "large neighbours": (10**17 + 1, 10**17, "number"),
    "a cent": (1000000.01, 1000000.02, "number"),
    "one decimal is too coarse": (0.7, 2 / 3, "number"),
    "rounded the wrong way": (0.66, 2 / 3, "number"),
    "an exact gold is not rounded": (0.13, 0.125, "number"),
    "near a whole gold": (2.999, 3, "number"),
    "small is not zero": (0, 1e-9, "number"),
    "percent is not a share": (15, 0.15, "number"),
    "not a number": (float("nan"), float("nan"), "number"),
    "words": ("many", "many", "number"),
    "letters": ("A", "B", "choice"),
    "verdicts": ("yes", "false", "yes_no"),
    "part of the text": ("York", "New York", "text"),
    "leading zeros": ("007", "7", "text"),
    "leading point": (".5", "5", "text"),
    "symbols": ("C++", "C", "text"),
    "empty": ("", "", "text"),
}

WRITTEN = {
    "whole float": (1200.0, "1200"),
    "large": (1e21, "1000000000000000000000"),
    "small": (-2.5e-7, "-0.00000025"),
    "negative zero": (-0.0, "0"),
    "text": ("1.0", "1.0"),
}


@each(("answer", "gold", "kind"), SAME)
def test_same(answer, gold, kind):
    assert same_answer(answer, gold, kind)


@each(("answer", "gold", "kind"), DIFFERENT)
def test_different(answer, gold, kind):
    assert not same_answer(answer, gold, kind)


@each(("answer", "expected"), WRITTEN)
def test_format_answer(answer, expected):
    assert format_answer(answer) == expected


def test_unknown_kind_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'number'"):
        same_answer(1, 1, "numbers")


# Each row is one answer in its spellings, and no two rows are the same answer.
SPELLINGS = [
    [r"\frac{\pi}{8}", r"\dfrac{\pi}{8}", r"\tfrac\pi8", "π/8", "pi/8", r"$\frac{ \pi }{ 8 }$"],
    [r"\frac{3\pi}{4}", "3π/4", "(3*pi)/4"],
    [r"\frac{1}{2}", r"\frac12", "1/2", "0.5", ".5", "0.50", "½"],
    [r"-\frac{1}{2}", r"\frac{-1}{2}", "-0.5", "−1/2"],
    [r"2\frac{1}{2}", "2 1/2", "2½", "2.5"],
    ["21/2"],
    [r"\frac{1}{2x}", "1/(2x)"],
    [r"\frac{x+1}{2}", "(1 + x)/2"],
    ["x+1/2", r"x + \frac{1}{2}"],
    [r"2\sqrt{3}", r"2\sqrt3", "2√3", "2*sqrt(3)", r"2 \cdot \sqrt{3}"],
    [r"\frac{\sqrt{2}}{2}", "√2/2", "sqrt(2)/2"],
    [r"\sqrt{x+1}", "sqrt(x + 1)"],
    [r"\sqrt{x}+1"],
    ["x^{2}-1", "x^2 - 1", "x² − 1", "-1 + x**2", r"\(x^2-1\)"],
    ["1 - x^2"],
    ["e^{-x}", "e^(-x)", "e^-x"],
    ["10^2", "10²", "10^{2}"],
    ["102"],
    [r"2 \times 3", "2*3", "2 × 3"],
    ["23"],
    ["3k+1", "$3k+1$", "3k + 1", "1+3k", "3*k+1"],
    [r"\sin x", "sin x", r"\sin{x}", "sin(x)"],
    [r"\log_2 8", r"\log_{2}{8}", "log_2(8)"],
    [r"\sqrt[3]{2}", r"\sqrt[3]2"],
    ["a_{1}", "a_1"],
    [r"x \le 7", r"x \leq 7", "x ≤ 7", "x<=7"],
    ["x < 7"],
    ["1,000", "1000", "1{,}000", r"1,\!000", "1000.0", r"\$1000"],
    [r"90^\circ", r"90^{\circ}", "90°", "90"],
    [r"50\%", "50%", "50 %"],
    [r"5\text{ cm}", "5 cm", r"5\,\mathrm{cm}", "5cm"],
    [r"12 \text{ apples}", "12 apples"],
    [r"\text{odd}", "odd", r"\textbf{Odd}", "$odd$"],
    [r"\text{(C)}", "(C)", "C", "c."],
    [r"\begin{pmatrix} 4 \\ 9 \end{pmatrix}", r"\begin{bmatrix}4\\9\end{bmatrix}"],
    [r"\begin{pmatrix} 4 & 9 \end{pmatrix}"],
    [r"\{1, 2\}", "{2,1}", r"\left\{1,2\right\}"],
    [r"(-\infty, 3]", "(-∞,3]", "(-inf, 3]"],
    ["(2, 5)", r"\left( 2,5 \right)", "(2,5)."],
    *[
        ["(5, 2)"],
        ["[2,5)"],
        ["[2,5]"],
        ["(2,5]"],
        ["2, 5", "2,5"],
        ["[5]"],
        ["-5"],
        ["5", "+5", "x = 5"],
        ["5!"],
    ],
    *[["n"], ["n!"], ["f"], ["f'"], ["x"], ["|x|", r"\lvert x \rvert"], ["x*"], ["_x"], ["ab"], ["ba"]],
    *[["] >", "]>"], [">"], ["> ]"], ["( )"], ["[ ]"], ["{ [ ] }"], ["."], ["?"], [":)"], [":("]],
    *[["C++"], ["C#"], [".NET"], ["NET"], ["__init__"], ["init"], ["main()"], ["main"], ["A+"], ["A-"]],
    *[["A", "a"], ["the"], ["vitamin A", "Vitamin a."], ["vitamin"], ["a + b", "b+a"], ["a b c"], ["b c"]],
    *[["vitamin A deficiency"], ["vitamin deficiency"], ["A and B"], ["and B"], ["theory"], ["ory"]],
    ["Danube", "the Danube", "The Danube!", '"Danube"', "**Danube**"],
    ["an apple", "apple", "The apple"],
    ["Bogotá", "Bogota", "BOGOTÁ", "Bogota\u0301"],
    *[["São Tomé", "Sao Tome", "São Tome"], ["Łódź", "Lodz"], ["Tromsø", "Tromso"], ["İzmir", "Izmir"]],
    *[
        ["Straße", "Strasse"],
        ["má"],
        ["mà"],
        ["мой"],
        ["мои"],
        ["かき"],
        ["かぎ"],
        ["कल"],
        ["काल"],
        ["ป่า"],
        ["ปา"],
    ],
    ["late_delivery", "late delivery", "Late-Delivery", r"late\_delivery", "a late delivery"],
    *[["03/14/2019"], ["03/04/2019"], ["04/03/2019"], ["2019-03-04"], ["2019-04-03"], ["2-1"], ["3-2"]],
    *[["4:20"], ["4:20 p.m.", "4:20 PM", "4:20pm"], ["4:20 am"], ["20:4"], ["007"], ["7"]],
]


@pytest.mark.parametrize("row", SPELLINGS, ids=lambda row: row[0])
def test_spellings_of_one_answer_and_no_other(row):
    everything = [text for each in SPELLINGS for text in each]
    for answer in row:
        assert [gold for gold in everything if same_answer(answer, gold, "text")] == row
