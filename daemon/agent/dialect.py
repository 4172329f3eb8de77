"""Where "OpenAI-compatible" servers differ. A request is plain until its server says what else it needs."""

import re

from devices.contract import Json

# What a refusal says, by the need that it shows.
_COMPLAINTS = {
    # OpenAI's reasoning models. It cannot be the default: Ollama ignores it, and would then have no limit.
    "max_completion_tokens": re.compile(r"max_completion_tokens|(?i:unsupported).{0,40}max_tokens"),
    "no reasoning": re.compile(r"reasoning_effort.{0,200}none"),  # those that take tools only without it
    "reasoning_content": re.compile(r"reasoning_content"),  # DeepSeek. It would fill a local model's context
}


class Dialect:
    """Of one server. It lasts until the config is loaded again."""

    def __init__(self) -> None:
        self._needs: set[str] = set()

    def learn(self, complaint: str) -> None:
        self._needs |= {need for need, words in _COMPLAINTS.items() if words.search(complaint)}

    def limits(self, max_tokens: int) -> dict[str, Json]:
        name = "max_completion_tokens" if "max_completion_tokens" in self._needs else "max_tokens"
        return {name: max_tokens} | ({"reasoning_effort": "none"} if "no reasoning" in self._needs else {})

    def wanted_back(self, thoughts: dict[str, Json]) -> dict[str, Json]:
        """Of what came with a reply or a call. Signatures are opaque, and always go back as they came."""
        return {name: it for name, it in thoughts.items() if name != "reasoning_content" or name in self._needs}
