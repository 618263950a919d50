import numpy as np
import pytest

from stimdrive.base import checkpoints
from stimdrive.base.errors import StimdriveError


def work_then(error, out):
    with checkpoints.resumable(out, "key") as checkpoint:
        checkpoint.put("step", {"values": np.zeros(1)})
        raise error


@pytest.mark.parametrize("work", ["brief", "long", "resumed"])
def test_a_refusal_keeps_only_costly_work_and_says_so(work, tmp_path, monkeypatch, capsys):
    if work == "long":
        monkeypatch.setattr(checkpoints, "WORTH_KEEPING_S", -1)
    if work == "resumed":
        with pytest.raises(KeyboardInterrupt):
            work_then(KeyboardInterrupt(), tmp_path / "out")
    with pytest.raises(StimdriveError, match="no"):
        work_then(StimdriveError("no"), tmp_path / "out")
    assert (
        (tmp_path / ".out.partial").exists()
        == (".out.partial" in capsys.readouterr().err)
        == (work != "brief")
    )
