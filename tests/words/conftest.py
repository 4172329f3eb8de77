from tests.cases.conftest import sim  # noqa: F401
