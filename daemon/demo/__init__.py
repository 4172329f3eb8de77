"""`settled demo`: the real daemon as a child process, in a simulated house."""
