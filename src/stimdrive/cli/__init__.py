"""The command line: flags in, a summary out. Commands import their work when run, so that --help is instant."""

import io
import os
import sys

from stimdrive.base.errors import StimdriveError
from stimdrive.cli.app import app
from stimdrive.cli.wildcards import expanded


def main() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for stream in (sys.stdout, sys.stderr):
        # Windows would write a pipe or a log in its local code page, which lacks most letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(expanded(sys.argv[1:]) if sys.platform == "win32" else None, prog_name="stimdrive")
    except (StimdriveError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
