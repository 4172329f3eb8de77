"""What no text for a household may hold."""

import re

_UNFIT = re.compile(
    r"`|\b\d+-[0-9a-f]{10}\b"  # a backtick, or the id of a run
    r"|\b[a-z_]{3,}\.[a-z_]{3,}|\b[a-z]+_[a-z_]+"  # a name from the config
    r"|[a-z](?:Error|Exception|Timeout)\b|\b\d+\.\d+\.\d+\.\d+|https?://|\b(?:GET|POST|None)\b|[{}]"
)


def unfit(text):
    return _UNFIT.findall(text)
