"""What the production engine needs to run on virtual time, in a world that keeps its own ledgers and breaks on cue."""
