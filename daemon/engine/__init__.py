"""Small reconcilers around one queue. Each reads its records afresh, takes a step, and says when to look again.

Only `admit` creates runs, and only `attempt` sends. Nothing here uses threads or iterates a set, so the
simulator can run it unchanged on virtual time.
"""
