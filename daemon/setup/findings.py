"""What a check has to say."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str
    fix: str | None = None


def ok(subject: str, text: str) -> Finding:
    return Finding("ok", subject, text)


def warning(subject: str, text: str, fix: str) -> Finding:
    return Finding("warning", subject, text, fix)


def problem(subject: str, text: object, fix: str) -> Finding:
    return Finding("problem", subject, str(text), fix)


def has_problem(findings: list[Finding]) -> bool:
    return any(finding.level == "problem" for finding in findings)
