"""Triggers and standing conditions: they decide when to ask `admit` for a run."""
