import logging
import sys
import warnings
from types import SimpleNamespace

import pytest

from striate.cli import main


@pytest.fixture
def striate(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    monkeypatch.setattr("striate.cli.collect_seldom", lambda: None)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["striate", *line.split()])
        with pytest.raises(SystemExit) as exit_:
            main()
        out, err = capsys.readouterr()
        assert exit_.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    yield run
    logging.disable(logging.NOTSET)
