"""Finding things by a few words, so that no prompt has to list them all."""

import re
from collections.abc import Mapping

MAX_WORDS = 8

_WORD = re.compile(r"[^\W_]+")
_FILLERS = frozenset({"a", "all", "in", "my", "of", "the"})


def best(query: str, texts: Mapping[str, str]) -> list[str]:
    """The names whose texts hold the most words of the query. With no words, all of them."""
    words = [word for word in _WORD.findall(query.lower()) if word not in _FILLERS][:MAX_WORDS]
    stems = [word.removesuffix("s") if len(word) > 3 else word for word in words]
    if not stems:
        return list(texts)
    scores: dict[str, int] = {}
    for stem in stems:
        for name in [name for name, text in texts.items() if stem in text]:
            scores[name] = scores.get(name, 0) + 1
    top = max(scores.values(), default=0)
    return sorted((name for name, score in scores.items() if score == top), key=len)
