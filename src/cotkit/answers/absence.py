"""Tell the usual ways of writing "there is none". A sentence to that effect is settled by asking."""

import re

_NONE = re.compile(
    r"""\W*(?: null | none | n/a | unknown | unspecified
             | (?:not|none)[ ](?:mentioned|stated|specified|given|provided|available|applicable) )
        [*`"'.)\]]* (?: [ ]*(?:\n|\Z|[(,;]|[-–—][ ]) | (?<=\.)[ ] )
      | [ ]*[-–—]{1,2}[ ]*(?:\n\n|\s*\Z)""",
    re.VERBOSE | re.IGNORECASE,
)


def says_none(text: str) -> bool:
    """Say whether a text opens by giving no value, whatever reason follows.

    >>> [says_none(each) for each in ("null (it is dated 2025-02-03)", "Not mentioned.", "None of the above")]
    [True, True, False]
    """
    return bool(_NONE.match(text))
