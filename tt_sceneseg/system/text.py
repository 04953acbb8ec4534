"""Users' text, made safe to show."""

import re


def inert(text: str) -> str:
    """Control characters would steer a terminal, and XML cannot hold them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], text)
