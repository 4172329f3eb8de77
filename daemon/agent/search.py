"""Finding things by a few words, so that no prompt has to list them all."""

import re
from collections import Counter
from collections.abc import Mapping

MAX_WORDS = 8
MAX_SENTENCE_WORDS = 40

_WORD = re.compile(r"[^\W_]+")
_FILLERS = frozenset({"a", "all", "in", "my", "of", "the"})


def best(query: str, texts: Mapping[str, str]) -> list[str]:
    """The names whose texts hold the most words of the query. With no words, all of them."""
    if not (words := _words(query)[:MAX_WORDS]):
        return list(texts)
    scores = _scores(words, texts)
    top = max(scores.values(), default=0)
    return sorted((name for name, score in scores.items() if score == top), key=len)


def mentioned(sentence: str, texts: Mapping[str, str]) -> list[str]:
    """The names whose texts hold any word of it, most words first. "on" and "it" are part of too many."""
    words = [word for word in dict.fromkeys(_words(sentence)) if len(word) > 2 or word.isdecimal()]
    return [name for name, _ in _scores(words[:MAX_SENTENCE_WORDS], texts).most_common()]


def _words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.lower()) if word not in _FILLERS]


def _scores(words: list[str], texts: Mapping[str, str]) -> Counter[str]:
    stems = [word.removesuffix("s") if len(word) > 3 else word for word in words]
    return Counter(name for stem in stems for name, text in texts.items() if stem in text)
