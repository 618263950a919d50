"""scripts/environment.py, which prepares the checkout's .venv."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(sys.platform == "win32", reason="a virtual environment has no links there")
def test_an_environment_whose_python_is_gone_is_made_again(tmp_path, monkeypatch):
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/environment.py", "pyproject.toml", ".python-version"):
        shutil.copyfile(ROOT / name, tmp_path / name)
    spec = importlib.util.spec_from_file_location("environment", tmp_path / "scripts" / "environment.py")
    environment = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(environment)
    made, run = [], environment.subprocess.run

    def make_quickly(command, **options):
        if "venv" not in command:
            return run(command, **options)
        made.append(command)
        run([*command, "--without-pip"], **options)
        (environment.PROGRAMS / "pip").touch(0o755)

    monkeypatch.setattr(environment.subprocess, "run", make_quickly)
    monkeypatch.setattr(environment, "_pip", lambda *arguments, quiet=False: True)
    environment.prepare()
    environment.prepare()
    assert len(made) == 1
    environment.PYTHON.unlink()
    environment.PYTHON.symlink_to(tmp_path / "gone")
    environment.prepare()
    assert (len(made), environment.run("-c", "pass")) == (2, 0)
