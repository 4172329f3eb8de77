"""No key marks a safety rule, so whatever looks like one is taken for one."""

from daemon.config.rules import Rule, SilentTrigger
from daemon.core import kinds, steps
from devices.contract import Json
from devices.templates import is_template


def may_protect(rule: Rule) -> bool:
    if rule.priority > 0 or any(isinstance(trigger, SilentTrigger) for trigger in rule.when):
        return True
    return any(
        _may_make_safe(step.to) if isinstance(step, steps.Set) else isinstance(step, steps.Notify) and step.urgent
        for step in rule.every_step
    )


def _may_make_safe(to: Json) -> bool:
    value = to.get("state", to.get("position")) if isinstance(to, dict) else to
    is_shut = kinds.reported("valve", value) == "closed"  # which "off" is a word for
    return is_template(value) or is_shut or str(value).strip().lower().startswith(("lock", "arm"))
