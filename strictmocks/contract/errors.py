"""The exceptions that strictmocks raises."""


class ContractError(Exception):
    """A call was refused and stored nothing. Its text is the real library's where there is one."""

    def __init__(self, message: str, rule: str = "") -> None:  # a default, so that it unpickles
        super().__init__(message)
        self.rule = rule


class ContractViolated(AssertionError):
    """A scope ended with violations that the test never saw."""


class UsageError(ValueError):
    """strictmocks was given a setting, argument or file that it cannot use."""


class MissingDependency(UsageError, ImportError):
    """An optional library is absent, unsupported or replaced by a mock."""
