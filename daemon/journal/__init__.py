"""The journal: live records in memory, everything on disk, and one writer."""
