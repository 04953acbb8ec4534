"""Keeps passwords out of a bug report.

Nobody can tell a password by looking at it. So a variable's value is shown only if it is known to be harmless, and
the values that are withheld are also taken out of every other text.
"""

import os
import re

WITHHELD = "(withheld)"
REPORTED_PREFIX = "TT_"
KNOWN_PREFIXES = ("TT_METAL_", "TT_SCENESEG_", "TT_LOGGER_", "TT_VISIBLE_", "TT_SIM")  # of ttnn's variables and ours
SECRET_NAME = re.compile("TOKEN|KEY|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
HARMLESS_VALUE = re.compile(r"[\d\s,.()-]*|true|false|all|none|trace|debug|info|warning|error|fatal", re.IGNORECASE)
SHORTEST_SECRET = 4  # a shorter value would be found all over any text
LOGIN_IN_A_URL = re.compile(r"(?<=://)\S+@")
QUERY_OF_A_URL = re.compile(r"(://[^\s?]+\?)[^\s\"']+")


def variables() -> list[str]:
    """List Tenstorrent's variables and ours, each with its value or without."""
    lines = []
    for name, value in sorted(os.environ.items()):
        if name.startswith(REPORTED_PREFIX):
            lines.append(f"{name}={value if _is_harmless(name, value) else WITHHELD}")
    return lines


def scrubbed(text: str) -> str:
    """Give the text without the values that are withheld, and without the login or the query of any URL."""
    for value in _withheld_values():
        text = text.replace(value, WITHHELD)
    text = LOGIN_IN_A_URL.sub(f"{WITHHELD}@", text)
    return QUERY_OF_A_URL.sub(rf"\1{WITHHELD}", text)


def _is_harmless(name: str, value: str) -> bool:
    if not name.startswith(KNOWN_PREFIXES) or SECRET_NAME.search(name):
        return False
    return _is_plain(value)


def _is_plain(value: str) -> bool:
    """Say whether it is only numbers, a switch, or the path of something that exists."""
    return bool(HARMLESS_VALUE.fullmatch(value)) or os.access(value, os.F_OK)


def _withheld_values() -> list[str]:
    """List them with the longest first, since one may contain another."""
    values = []
    for name, value in os.environ.items():
        may_hold_a_secret = SECRET_NAME.search(name) or (name.startswith(REPORTED_PREFIX) and not _is_plain(value))
        if may_hold_a_secret and len(value) >= SHORTEST_SECRET:
            values.append(value)
    return sorted(values, key=len, reverse=True)
