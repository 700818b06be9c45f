import sys

import pytest

from streamcot.cli import main


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Run a command line in this process and in `tmp_path`, and give its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["streamcot", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run
