from datetime import datetime, time

import pytest

from cotkit.review.edits import is_unedited

LONG = "A long reply. " * 40

# What was written, and what the cell holds now.
SAVED = {
    "leading zeros": ("00501", 501),
    "trailing zeros": ("1.50", "1.5"),
    "a decimal comma": ("2.5", "2,5"),
    "thousands": ("1200", "1,200.00"),
    "fewer decimals": ("3.3333", "3.33"),
    "an exponent": ("1234567890123456789", "1.23457E+18"),
    "fifteen digits": ("1234567890123456789", 1.23456789012346e18),
    "a share": ("50%", 0.5),
    "money": ("$5", 5),
    "a boolean": ("True", "WAHR"),
    "a boolean in a workbook": ("False", False),
    "a date": ("2024-03-01", datetime(2024, 3, 1)),
    "a date with no century": ("1965-03-01", "3/1/65"),
    "a date as a number": ("2024-03-01", 45352),
    "a date given a year": ("March 5", datetime(2026, 3, 5)),
    "a date in short": ("March 5", "5-Mar"),
    "a range as a date": ("3-4", datetime(2026, 3, 4)),
    "a fraction as a date": ("1/2", "2-Jan"),
    "a fraction as a date in a workbook": ("1/2", datetime(2026, 1, 2)),
    "a decimal as a date": ("3.5", "03. Mai"),
    "no seconds": ("2024-03-01T09:30:15", "3/1/2024 9:30"),
    "a time": ("7 pm", time(19)),
    "a time with seconds": ("12:30", "12:30:00 PM"),
    "the guard": ("=1+1", "'=1+1"),
    "the guard, lost": ("- first step", "#NAME?"),
    "a phone number worked out": ("+49-30-1234", -1215),
    "clipped": (LONG, LONG[:255]),
    "line ends": ("one\ntwo", "one\r\ntwo"),
    "lost accents": ("Győr, Łódź", "Gyor, Lódz"),
    "question marks": ("好 👍 ok", "? ?? ok"),
    "some question marks": ("crème 好", "crème ?"),
    "curly quotes": ("it’s “fine”…", 'it\'s "fine"...'),
    "UTF-8 as a code page": ("voilà é", "voilà é".encode().decode("cp1252")),
    "one code page as another": ("Привет", "Привет".encode("cp1251").decode("cp1252")),
    "replacement signs": ("café", "caf\ufffd"),
}
CHANGED = {
    "a number": ("7", "8"),
    "a sign": ("-5", "5"),
    "a point": ("12.5", "125"),
    "thousands for a decimal": ("1.25", "1,250"),
    "rounded to a whole": ("12.4", "12"),
    "zeros put back": ("501", "00501"),
    "a currency": ("$5", "€5"),
    "a boolean": ("True", "FALSE"),
    "a day and its month": ("2024-03-01", "2024-01-03"),
    "a year": ("2024-03-01", "3/1/2025"),
    "a year added": ("March 5", "March 5, 2024"),
    "an evening": ("7:30", "7:30 pm"),
    "an hour for a number": ("7", "7 pm"),
    "a zone": ("2024-03-01T09:00:00-05:00", "2024-03-01T09:00:00"),
    "a word less": ("Bob Smith", "Bob"),
    "an accent put in": ("Jose", "José"),
    "another sign": ("好", "坏"),
    "a sign less": ("不好", "好"),
    "another script": ("да", "no"),
    "another word": ("да", "нет"),
    "beside an accent": ("café", "thé"),
}


@pytest.mark.parametrize(("written", "cell"), SAVED.values(), ids=SAVED)
def test_what_a_spreadsheet_does(written, cell):
    assert is_unedited(cell, written, ",")


@pytest.mark.parametrize(("written", "cell"), CHANGED.values(), ids=CHANGED)
def test_what_a_person_does(written, cell):
    assert not is_unedited(cell, written, ",")
