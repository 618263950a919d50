"""The checkout's own virtual environment, made on first use. Needs only the standard library."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / ".venv"
PROGRAMS = FOLDER / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / "python"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# h5py and onnxruntime, which two extras and the tests need, have no build for a later Python yet.
VERSION = (ROOT / ".python-version").read_text().strip()


def prepare(extra: str = "") -> None:
    """Install stimdrive with an extra, unless that was done for this pyproject.toml."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = FOLDER / f"installed{extra and '-'}{extra}"
    if stamp.exists() and stamp.read_text() == wanted and shutil.which("python", path=PROGRAMS):
        return
    python = _python(exact=bool(extra))
    print(f"Installing into {FOLDER}. This happens once, and takes a few minutes.", file=sys.stderr)
    if not shutil.which("pip", path=PROGRAMS) or _version(PYTHON) != _version(python):
        subprocess.run([python, "-m", "venv", "--clear", FOLDER], check=True)
    if not (_needs_no_cpu_build() or _pip("torch", "--index-url", CPU_INDEX, quiet=True)):
        print("torch's CPU build is out of reach, so its usual one is used: about 3 GB.", file=sys.stderr)
    if not _pip("--editable", f"{ROOT}[{extra}]" if extra else str(ROOT)):
        sys.exit("The installation failed. Mend the cause above, and run the same command again.")
    stamp.write_text(wanted)


def _python(exact: bool) -> str:
    """The Python of .python-version. Without the extras, a later one will do."""
    wanted = tuple(map(int, VERSION.split(".")))
    for python in (sys.executable, shutil.which(f"python{VERSION}")):
        if python and _version(python) == wanted:
            return python
    if exact or sys.version_info < wanted:
        needs = f"The tests need Python {VERSION}" if exact else f"stimdrive needs Python {VERSION} or later"
        sys.exit(f"{needs}, and this is {sys.version.split()[0]}. Install it, and run this again with it.")
    return sys.executable


def _version(python: str | Path) -> tuple[int, ...]:
    """Empty if that Python does not start, as when a link has outlived its target."""
    code = "import sys; print(*sys.version_info[:2])"
    try:
        return tuple(map(int, subprocess.run([python, "-c", code], capture_output=True).stdout.split()))
    except OSError:
        return ()


def _needs_no_cpu_build() -> bool:
    """Only on Linux is pip's default torch a CUDA build, of several GB."""
    if sys.platform != "linux" or any(FOLDER.glob("lib/*/site-packages/torch")):
        return True
    return (
        bool(shutil.which("nvidia-smi"))
        and not subprocess.run(["nvidia-smi"], capture_output=True).returncode
    )


def _pip(*arguments: str, quiet: bool = False) -> bool:
    command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *arguments]
    output = subprocess.DEVNULL if quiet else sys.stderr
    return not subprocess.run(command, stdout=output, stderr=output).returncode


def run(*arguments: str, cwd: Path | None = None, **variables: str) -> int:
    """Run the environment's Python, with its programs on the PATH, and give its exit status."""
    path = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    settings = os.environ | variables | {"PATH": path}
    with subprocess.Popen([str(PYTHON), *arguments], cwd=cwd, env=settings) as process:
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:  # It got the same Ctrl-C, and may be saving its work.
                continue
