from tests.adoption.conftest import cli, only_fixed_cases, project

__all__ = ["cli", "only_fixed_cases", "project"]
