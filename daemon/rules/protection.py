"""No key marks a safety rule, so whatever looks like one is taken for one."""

from daemon.config.rules import Rule, SilentTrigger, may_make_safe
from daemon.core import steps


def may_protect(rule: Rule) -> bool:
    if rule.priority > 0 or any(isinstance(trigger, SilentTrigger) for trigger in rule.when):
        return True
    return any(may_make_safe(step) or (isinstance(step, steps.Notify) and step.urgent) for step in rule.every_step)
