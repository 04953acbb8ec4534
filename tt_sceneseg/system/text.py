"""Makes users' text safe to show."""

import re

LONGEST = 2000  # characters of one entry in a log
UNSHOWABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f"  # control characters, but for tab and newline
    r"\ud800-\udfff"  # surrogates, by which Python holds the bytes of a file name that is not UTF-8
    r"\ufffe\uffff]"  # code points that are no characters
)


def inert(text: str) -> str:
    r"""Returns the text with each character that cannot be shown spelled as its escape, such as `\x1b`.

    Control characters would steer a terminal, and XML cannot hold them.
    """
    return UNSHOWABLE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def shortened(text: str) -> str:
    """Returns the text, or its start and its end if the whole would bury a log."""
    if len(text) <= LONGEST:
        return text
    half = LONGEST // 2
    return f"{text[:half]} [{len(text) - LONGEST:,} characters left out] {text[-half:]}"


def first_line(error: BaseException) -> str:
    """Returns the kind of an exception, and the first line of its message."""
    return f"{type(error).__name__}: {error}".partition("\n")[0]
