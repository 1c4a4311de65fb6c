import os
import subprocess
import sys

import pytest

from strictmocks.cli import main


def test_without_a_command_it_lists_them(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "{mutate,record,mutmut,lint,rules}" in capsys.readouterr().err


def test_a_reader_that_has_gone_gives_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "strictmocks", "rules"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")
