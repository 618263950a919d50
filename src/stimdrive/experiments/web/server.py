"""The server of a web export. It hands out the page, and saves rows and everyone's progress.

`export` copies this file and player/rows.py, so both import nothing but the standard library.
"""

import argparse
import json
import math
import os
import re
import sys
import threading
import time
from collections import defaultdict
from contextlib import closing, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ..player.rows import COLUMNS, DataFile, PlayerError, as_lines, locked

LARGEST_REQUEST = 2_000_000  # Bytes.
LARGEST_FILE = 20_000_000
LARGEST_ENTRY = 1_000
MOST_PARTICIPANTS = 10_000
LEDGER_EVERY_S = 1.0  # For mere progress, which browsers keep too. A change of state is written at once.

_CODE = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}")
_PUBLIC = re.compile(r"/(index\.html|player\.css|study\.json|(?:js|sessions|media)/[a-z0-9]+\.[a-z]+)")
# Not from `mimetypes`, which on Windows may call a script plain text.
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".flac": "audio/flac",
}

Entry = dict[str, Any]  # One participant's slot and progress, as js/sitting.js writes it.


class Records:
    """The data folder: a CSV file for each participant, and the ledger of their entries."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._ledger = folder, folder / "ledger.json"
        self._lock, self._version = threading.Lock(), 0
        self._file_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._written_at = -math.inf
        try:
            written = json.loads(self._ledger.read_bytes()) if self._ledger.exists() else {}
            self._entries = {code: _entry(entry) for code, entry in written.items()}
        except (ValueError, AttributeError) as error:
            raise PlayerError(f"{self._ledger} is damaged: {error}") from None

    def read(self, code: str) -> dict[str, Any]:
        """Others' entries go without their codes, since a code is all it takes to add to someone's file."""
        with self._lock:
            others = [entry for other, entry in self._entries.items() if other != code]
            return {"version": self._version, "own": self._entries.get(code), "others": others}

    def claim(self, code: str, entry: Entry, version: int | None) -> bool:
        """Store an entry, unless someone else has claimed a slot since `version` was read."""
        with self._lock:
            if version not in (None, self._version):
                return False
            self._put(code, entry)
            self._version += 1
            return True

    def save(self, code: str, entry: Entry, rows: list[dict[str, Any]]) -> None:
        path = self._folder / f"{code}.csv"
        lines = as_lines([row[column] for column in COLUMNS] for row in rows)
        with self._lock:
            self._check_room(code)
            file_lock = self._file_locks[code]
        with file_lock:
            written = path.read_bytes() if path.exists() else b""
            if len(written) > LARGEST_FILE:
                raise ValueError("this participant's file is full")
            if lines not in written:  # A browser that missed our reply sends its rows again.
                with closing(DataFile(path)) as file:
                    file.append(rows)
        with self._lock:
            self._put(code, entry)

    def _check_room(self, code: str) -> None:
        if code not in self._entries and len(self._entries) >= MOST_PARTICIPANTS:
            raise ValueError("the study is full")

    def _put(self, code: str, entry: Entry) -> None:
        self._check_room(code)
        old = self._entries.get(code)
        if old and (old["attempt"], old["done"]) > (entry["attempt"], entry["done"]):
            return  # From a page that has since been reloaded.
        self._entries[code] = entry
        changed = old is None or (old["state"], old["attempt"]) != (entry["state"], entry["attempt"])
        if changed or time.monotonic() - self._written_at > LEDGER_EVERY_S:
            self._write()
        if changed:
            complete = sum(e["state"] == "complete" and not e.get("pilot") for e in self._entries.values())
            print(f"{code}: slot {entry['slot']}, {entry['state']}. {complete} complete.", flush=True)

    def _write(self) -> None:
        self._written_at = -math.inf  # If this fails, the next request tries again.
        lines = (f"{json.dumps(code)}: {json.dumps(entry)}" for code, entry in self._entries.items())
        draft = self._ledger.with_name(".ledger.draft")
        with draft.open("w", encoding="utf-8") as file:
            file.write("{\n" + ",\n".join(lines) + "\n}\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._ledger)
        self._written_at = time.monotonic()


def _entry(entry: Any) -> Entry:
    if not (
        isinstance(entry, dict)
        and all(isinstance(entry.get(name), int) for name in ("slot", "attempt", "done", "seen"))
        and entry.get("state") in ("active", "away", "complete", "excluded", "declined", "failed")
        and len(json.dumps(entry, allow_nan=False)) <= LARGEST_ENTRY
    ):
        raise ValueError("an entry lacks its slot, state or progress")
    return entry


def _rows(rows: Any, code: str) -> list[dict[str, Any]]:
    if not isinstance(rows, list) or not all(
        isinstance(row, dict)
        and row.keys() == set(COLUMNS)
        and row["participant"] == code
        and not any(isinstance(cell, dict | list) for cell in row.values())
        for row in rows
    ):
        raise ValueError("these are not this participant's rows")
    return rows


class _Server(ThreadingHTTPServer):
    request_queue_size = 512  # A Prolific study starts hundreds of people at once.
    allow_reuse_address = sys.platform != "win32"  # There, it would let a second study share the port.
    folder: Path
    records: Records

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, "a browser")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 120

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path == "/api/ledger":
            return self._json(self.server.records.read(query))
        public = _PUBLIC.fullmatch("/index.html" if path == "/" else path)
        file = self.server.folder / public[1] if public else None
        if file is None or file.suffix not in _TYPES or not file.is_file():
            return self.send_error(HTTPStatus.NOT_FOUND)
        return self._send(file.read_bytes(), _TYPES[file.suffix])

    def do_POST(self) -> None:
        if self.path not in ("/api/claim", "/api/save"):
            return self.send_error(HTTPStatus.NOT_FOUND)
        try:
            length = int(self.headers.get("Content-Length", ""))
            # Another site's page cannot send this type without asking first.
            if not 0 < length <= LARGEST_REQUEST or self.headers.get_content_type() != _TYPES[".json"]:
                raise ValueError("not JSON of a size that the player sends")
            sent = json.loads(self.rfile.read(length))
            code, entry, records = sent["code"], _entry(sent["entry"]), self.server.records
            if not _CODE.fullmatch(code):
                raise ValueError("not a participant code")
            if self.path == "/api/claim":
                accepted = records.claim(code, entry, sent["version"])
            else:
                records.save(code, entry, _rows(sent["rows"], code))
                accepted = True
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            return self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        except ConnectionError:
            raise
        except OSError as error:
            print(f"Error: could not save, so a participant is waiting: {error}", file=sys.stderr)
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
        return self._json(accepted)

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged: a request names an IP address and a Prolific id."""

    def _json(self, value: Any) -> None:
        self._send(json.dumps(value).encode(), _TYPES[".json"])

    def _send(self, body: bytes, content_type: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-cache")
        self.end_headers()
        self.wfile.write(body)


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description="Serve this study, and save its data in the folder data.")
    parser.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free one (default: %(default)s)")
    options = parser.parse_args()
    data = folder / "data"
    try:
        data.mkdir(exist_ok=True)
        with locked(data / "ledger.json"), _Server((options.host, options.port), _Handler) as server:
            server.folder, server.records = folder, Records(data)
            address = f"http://{options.host}:{server.server_port}/"
            print(f"Serving {address} until Ctrl+C. Data go to {data}", flush=True)
            print(f"To try it without taking a slot: {address}?participant=pilot1", flush=True)
            with suppress(KeyboardInterrupt):
                server.serve_forever()
    except (PlayerError, OSError, OverflowError) as error:
        parser.exit(2, f"Error: cannot serve on port {options.port}. {error}\n")
