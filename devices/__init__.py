"""Drivers: each sends, reads and labels, and leaves every decision to the daemon."""
