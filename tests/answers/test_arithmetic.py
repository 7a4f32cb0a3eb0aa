from cotkit.answers import false_equations
from tests.answers.tables import each

FALSE = {
    "sum": ("So 17 + 5 = 23.", ["17 + 5 = 23"]),
    "precedence": ("2 + 3 * 4 = 20", ["2 + 3 * 4 = 20"]),
    "brackets": ("We get (2 + 3) * 4 = 14.", ["(2 + 3) * 4 = 14"]),
    "LaTeX": (r"\[ 1{,}200 \div 4 = 400 \]", ["1,200 ÷ 4 = 400"]),
    "units": ("3 pens + 4 pens = 8 pens", ["3 pens + 4 pens = 8"]),
    "sign": ("3 - 5 = 2", ["3 - 5 = 2"]),
    "bullet": ("- 6 * 7 = 48", ["6 * 7 = 48"]),
    "second link": ("2 * (3 + 4) = 2 * 7 = 15", ["2 * 7 = 15"]),
    "remainder": ("17 / 5 = 3 remainder 1", ["17 / 5 = 3"]),
    "each line": ("1 + 1 = 3\n2 + 2 = 4\n3 + 3 = 7", ["1 + 1 = 3", "3 + 3 = 7"]),
}

LEFT_ALONE = {
    "true": "12 * 12 = 144 and 3 - 5 = -2",
    "rounded": "20 / 3 = 6.67",
    "cut short": "20 / 3 = 6.66",
    "percent": "50 * 20% = 10 and 1 / 4 = 25%",
    "percent added": "100 + 20% = 120",
    "percent of": "20% of 50 + 5 = 15",
    "result carried on": "3 + 4 = 7 * 2 = 14",
    "algebra": "2x + 3 - 1 = 10",
    "variable first": "y - 3 + 1 = 10",
    "conversion": "2 hours + 30 minutes = 150 minutes",
    "definition": "1 box = 12 eggs",
    "remainder": "17 / 5 = 3 remainder 2",
    "mixed number": "7 / 2 = 3 1/2",
    "power": "2^3 + 1 = 9",
    "clock": "9:30 + 2 = 11:30",
    "millions": "500,000 * 4 = 2 million",
    "division by zero": "4 / 0 = 0",
    "unbalanced": "3 + 4) * 2 = 14",
}


@each(("rationale", "expected"), FALSE)
def test_false(rationale, expected):
    assert false_equations(rationale) == expected


@each("rationale", LEFT_ALONE)
def test_left_alone(rationale):
    assert false_equations(rationale) == []
