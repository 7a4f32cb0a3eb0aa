"""A pattern is a function from a rationale to the text that is clustered."""

import re


def size_of_numbers(rationale):
    """Describe a rationale by how many numbers it has, and how long the longest is."""
    numbers = re.findall(r"\d+", rationale)
    return f"{len(numbers)} numbers of up to {max(map(len, numbers), default=0)} digits"
