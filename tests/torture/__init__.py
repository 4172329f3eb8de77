"""`make torture`: the promises under many faults. The tests run a seeded slice of each part."""
