"""The settled daemon."""
