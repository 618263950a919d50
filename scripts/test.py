"""Run the tests, installing the Python packages that they need first. Other arguments go to pytest."""

import argparse
import os
import subprocess
import sys

import environment

PASSED, FAILED, NONE_SELECTED = 0, 1, 5  # Among pytest's exit statuses.


def install_system_packages() -> None:
    lines = (environment.ROOT / "scripts" / "system-packages.txt").read_text().splitlines()
    packages = [line for line in lines if line and not line.startswith("#")]
    apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    for step in (["update"], ["install", "--yes", "--no-install-recommends", *packages]):
        if subprocess.run([*apt, *step], stdout=subprocess.DEVNULL).returncode:
            sys.exit("apt-get could not install scripts/system-packages.txt.")


def lint() -> int:
    """Stop at the first check that fails."""
    checks = ["ruff check .", "ruff format --check .", "mypy", "mypy --platform win32", "lint-imports"]
    for program, *arguments in map(str.split, checks):
        command = [str(environment.PROGRAMS / program), *arguments]
        if status := subprocess.run(command, cwd=environment.ROOT).returncode:
            return status
    return 0


def test(quick: bool, markers: str, arguments: list[str]) -> int:
    """The quick tests take a core each. The slow ones then run alone: they time key presses, or use every core."""

    def pytest(kind: str, *options: str, **variables: str) -> int:
        selection = f"({markers}) and {kind}" if markers else kind
        command = ["-m", "pytest", "-m", selection, *options, *arguments]
        return environment.run(*command, cwd=environment.ROOT, **variables)

    statuses = [pytest("not slow", "-n", "auto", "--maxprocesses=8", "--dist=worksteal", OMP_NUM_THREADS="1")]
    if not quick and statuses[0] in (PASSED, FAILED, NONE_SELECTED):
        statuses.append(pytest("slow"))
    return max((status for status in statuses if status != NONE_SELECTED), key=abs, default=NONE_SELECTED)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--install-system-packages",
        action="store_true",
        help="install R, Slurm, Chromium and the like with apt-get; without them, their tests skip",
    )
    parser.add_argument(
        "--quick", action="store_true", help="leave out real models and data, installs and programs"
    )
    parser.add_argument("--lint", action="store_true", help="check style, types and imports instead")
    parser.add_argument("-m", default="", metavar="MARKERS", help="as in pytest, such as gpu")
    flags, rest = parser.parse_known_args()
    if flags.install_system_packages:
        install_system_packages()
    environment.prepare("test")
    sys.exit(lint() if flags.lint else test(flags.quick, flags.m, rest))
