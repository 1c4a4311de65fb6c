from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

from strictmocks.audit.plugin import Audit


@pytest.fixture
def seen():
    """Gives the number of enqueues checked so far, and the rules broken."""
    with ExitStack() as cleanups:
        root = Path(__file__).parents[2]
        config = SimpleNamespace(rootpath=root, add_cleanup=cleanups.callback)
        audit = Audit(config, fails_tests=False)
        audit.pytest_collection_finish()

        def so_far():
            report = SimpleNamespace(nodeid="test")
            audit.pytest_runtest_logreport(report)
            checked, found = getattr(report, "strictmocks_audit", (0, []))
            return checked, [rule for _, rule, _ in found]

        yield so_far
