"""The benchmark. `python -m tests.bench --help` lists its parts."""
