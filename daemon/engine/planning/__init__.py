"""Turns one step into frozen intents: names resolved, templates filled, bytes prepared, risk judged.

Planning writes nothing, so a preview is a plan that is thrown away.
"""
