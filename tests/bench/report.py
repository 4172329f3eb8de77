"""Markdown tables of figures and targets."""

from statistics import median


def number(value, unit=""):
    if value is None:
        return "not measured"
    digits = 0 if abs(value) >= 100 or isinstance(value, int) else 1 if abs(value) >= 10 else 2
    return f"{value:,.{digits}f}{unit if unit in ('%', 'x') else ' ' + unit}".strip()


def p99(samples):
    return sorted(samples)[len(samples) * 99 // 100]


def spread(samples):
    """The cells for the median and the 99th percentile of milliseconds."""
    return number(median(samples), "ms"), number(p99(samples), "ms")


def ratio(ours, theirs):
    return None if ours is None or theirs is None else ours / theirs


class Table:
    def __init__(self, *heads):
        self._rows = [heads, ["---"] * len(heads)]

    def add(self, *cells):
        self._rows.append(cells)

    def __str__(self):
        return "\n".join(f"| {' | '.join(row)} |" for row in self._rows)


class Targets(Table):
    def __init__(self):
        super().__init__("", "measured", "target", "met")

    def show(self, what, value, unit=""):
        self.add(what, number(value, unit), "", "")

    def at_most(self, what, value, limit, unit=""):
        self._judge(what, value, unit, "at most", limit, lambda: value <= limit)

    def at_least(self, what, value, limit, unit=""):
        self._judge(what, value, unit, "at least", limit, lambda: value >= limit)

    def delivery(self, tally, whose=""):
        """A figure from a run that dropped or repeated work is worth nothing, so each part ends with this."""
        self.at_most(f"{whose}commands lost, of {tally.asked:,}", tally.lost, 0)
        if tally.extra:
            self.at_most(f"{whose}commands repeated or not asked for", tally.extra, 0)

    def _judge(self, what, value, unit, words, limit, is_met):
        verdict = "" if value is None else "yes" if is_met() else "**no**"
        self.add(what, number(value, unit), f"{words} {number(limit, unit)}", verdict)
