"""What the wording of a prompt says beyond the fields of its request."""

import re

# Taking a target for a cap is the safe mistake, so any negation counts.
_CAP = re.compile(
    r"\b(under|below|less|most|max\w*|limit\w*|cap|exceed\w*|within|no|not|never|\w+n['\u2019]?t go|don['\u2019]?t"
    r"|unter\w*|h(ö|oe)chst\w*|nicht|kein\w*|menos|m[aá]xim\w*|debajo|l[ií]mite|sin|nunca)\b"
    r"|[不别別勿莫]|以[下内內]|最[多高快大]|限|低于|ない|ません|まで|未満",
    re.IGNORECASE,
)
_LANE_CHANGE = re.compile(
    r"\b(change|switch) (the )?lanes?\b|spur wechseln|wechsel\w* die spur|cambia\w* de carril|[变换]车?道|車線変更",
    re.IGNORECASE,
)


def is_cap(text: str) -> bool:
    """Whether a speed in the text is one to stay under, and not one to reach."""
    return bool(_CAP.search(text))


def asks_to_change_lane(text: str) -> bool:
    """Whether it does so outright, with or without a side."""
    return (
        bool(_LANE_CHANGE.search(text)) and not _CAP.search(text) and not re.search("stop|quit|avoid|やめ|禁止", text)
    )
