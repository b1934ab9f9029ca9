"""Users' text on a terminal stays text."""

import re

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object, keep: str = "") -> str:
    """Spell out escapes, other controls, direction overrides and halves of surrogate pairs, except those in `keep`."""
    return _CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], str(value))
