"""Users' text on a terminal stays text."""

import re

DIRECTION_MARKS = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_CONTROLS = re.compile(f"[\x00-\x1f\x7f-\x9f{DIRECTION_MARKS}\ud800-\udfff]")


def printable(value: object, keep: str = "") -> str:
    """Spell out escapes, other controls, direction overrides and halves of surrogate pairs, except those in `keep`."""
    return _CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(value))
