"""The production engine on virtual time, in a world that keeps its own ledgers and breaks on cue."""
