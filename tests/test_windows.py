"""What Windows does differently, acted out on any system."""

import io
import sys
from pathlib import Path, PureWindowsPath

import pytest

from stimdrive.base.cluster import Cluster
from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import atomic_file, atomic_folder, claim
from stimdrive.cli import main
from stimdrive.cli.wildcards import expanded
from stimdrive.workflows.fit_study import _way_to


def test_a_summary_reaches_a_log_whatever_the_code_page(tmp_path, monkeypatch):
    (items := tmp_path / "items.csv").write_text("condition,sentence\n难,It rained.\n", encoding="utf-8")
    log = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", log)
    monkeypatch.setattr(sys, "argv", ["stimdrive", "make", "reading", str(items), f"--out={tmp_path / 's'}"])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "难" in log.buffer.getvalue().decode()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("score *.txt", "score a.txt b[1].txt"),
        ("score --json *.txt b[1].* b[1].txt", "score --json a.txt b[1].txt b[1].txt b[1].txt"),
        ("score --seed=1 roi_* *.csv", "score --seed=1 roi_masks *.csv"),
        ("fit --response roi_* --split * --where a=$HOME", "fit --response roi_* --split * --where a=$HOME"),
    ],
)
def test_wildcards_name_files_but_a_flags_pattern_stays(tmp_path, monkeypatch, typed, meant):
    monkeypatch.chdir(tmp_path)
    for name in ("b[1].txt", "a.txt", "roi_masks"):
        Path(name).touch()
    assert expanded(typed.split()) == meant.split()


def test_a_file_that_is_open_in_excel_is_named_and_nothing_is_replaced(tmp_path, monkeypatch):
    def write(text):
        with atomic_folder(tmp_path / "set") as draft:
            for name in ("a.html", "stimuli.csv", "z.json"):
                (draft / name).write_text(text)

    def unless_open(move):
        def moved(source, target):
            if target == held:
                raise PermissionError(13, "Access is denied")
            return move(source, target)

        return moved

    write("old")
    held = tmp_path / "set" / "stimuli.csv"
    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, unless_open(getattr(Path, name)))
    message = r"stimuli\.csv cannot be replaced. If it is open"
    with pytest.raises(StimdriveError, match=message):
        write("new")
    with pytest.raises(StimdriveError, match=message), atomic_file(held) as draft:
        draft.write_text("new")
    with pytest.raises(StimdriveError, match=message), claim(held, folder=False, overwrite=True):
        pytest.fail("The work began.")
    assert [file.read_text() for file in held.parent.glob("[!.]*")] == ["old"] * 3


def test_a_study_on_another_drive_is_recorded_by_its_whole_path():
    way = _way_to(PureWindowsPath("D:/scans/study"), PureWindowsPath("C:/results"))
    assert way == "D:/scans/study"


def test_a_cluster_is_refused_since_submitit_needs_posix_signals(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(StimdriveError, match="needs Linux or macOS"):
        Cluster("local")
