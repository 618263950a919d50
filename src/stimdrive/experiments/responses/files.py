"""Finding the files of responses, and telling which program wrote each."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import MANIFEST
from stimdrive.base.tables import Table, is_table, read_table
from stimdrive.base.text import check_file, open_bytes, open_text, suffixes
from stimdrive.experiments.responses.export import PLAIN, Export, cut_off
from stimdrive.experiments.responses.ibex import is_ibex, read_ibex
from stimdrive.experiments.responses.jspsych import read_jspsych
from stimdrive.experiments.responses.linger import is_linger, read_linger
from stimdrive.experiments.responses.options import ResponseOptions, Task
from stimdrive.experiments.responses.players import read_player
from stimdrive.experiments.responses.psychopy import read_psychopy
from stimdrive.experiments.responses.qualtrics import read_qualtrics
from stimdrive.experiments.responses.result import Problem
from stimdrive.experiments.study import Study, read_study

_TEXT = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".json", ".jsonl", ".ndjson")
_GAP = re.compile(r"\s*")


def find_study(paths: Sequence[Path]) -> Study | None:
    """The study that is among `paths`, or whose data/ holds them."""
    folders: dict[Path, Path] = {}
    for path in paths:
        inside = (path if path.is_dir() else path.parent).resolve()
        folder = path if (path / MANIFEST).is_file() else inside.parent if inside.name == "data" else None
        if folder and (folder / "sessions").is_dir() and (folder / MANIFEST).is_file():
            folders.setdefault(folder.resolve(), folder)
    studies = list(map(read_study, folders.values()))
    # A study that was copied to several computers is still one study.
    if any(study.manifest != studies[0].manifest for study in studies):
        names = ", ".join(str(study.folder) for study in studies)
        raise StimdriveError(f"These are {len(studies)} different studies: {names}.\nAnalyse each by itself.")
    return studies[0] if studies else None


def read_exports(
    paths: Sequence[Path], task: Task, options: ResponseOptions, problems: list[Problem]
) -> Iterator[Export]:
    """Every named file, and the files of responses in every named folder."""
    for path in paths:
        if not path.is_dir():
            check_file(path)
            yield _read(path, task, options)
            continue
        folder = path / "data" if (path / MANIFEST).is_file() else path
        files = [
            file
            for file in sorted(folder.glob("*"))
            if file.is_file() and not file.name.startswith((".", "~$")) and file.name != "ledger.json"
        ]
        found = [_read(file, task, options) for file in files if _may_hold_responses(file, options)]
        # Beside a program's own files, a plain table is the lab's list of items or of participants.
        found = [export for export in found if export.format != PLAIN] or found
        taken = {export.table.path for export in found}
        for file in files:
            if file not in taken:
                problems.append(
                    cut_off(file) if file.suffix == ".torn" else Problem("not a response file", file.name)
                )
        problems += [
            Problem("folder not read", f"{inner}; name it too if it holds responses")
            for inner in sorted(folder.glob("[!.]*"))
            if inner.is_dir() and inner.resolve() not in map(Path.resolve, paths)
        ]
        yield from found


def _may_hold_responses(path: Path, options: ResponseOptions) -> bool:
    if suffixes(path)[0] not in _TEXT:
        return is_table(path)
    return path.stat().st_size > 0 and (is_table(path) or _layout(path, options.table.encoding) != PLAIN)


def _layout(path: Path, encoding: str) -> str:
    if suffixes(path)[0] not in _TEXT:
        return PLAIN
    # Only the start, so that a character that is cut in two at the end does no harm.
    with open_bytes(path) as stream:
        start = stream.read(4096)
    try:
        head = start.decode(encoding, errors="ignore").lstrip("\ufeff \r\n")
    except LookupError:
        return PLAIN  # The table reader names the fault.
    if is_ibex(head):
        return "ibex"
    if re.match(r'\[\s*\{|\{\s*"', head):
        return "array" if head[0] == "[" else "lines"
    return "linger" if not is_table(path) and is_linger(head) else PLAIN


def _read(path: Path, task: Task, options: ResponseOptions) -> Export:
    """A file that cannot be read, and does not end with a line break, is tried again without its last line."""
    layout = _layout(path, options.table.encoding)

    def parse(file: Path) -> Export:
        if layout == "ibex":
            return read_ibex(file, task, options.table.encoding)
        if layout == "linger":
            return read_linger(file, options.table.encoding)
        return Export(PLAIN, read_table(file, options.table))

    if layout == "array" or (layout == PLAIN and suffixes(path)[0] == ".json"):
        lines, whole = _trials(path, options.table.encoding)
        export = _through_copy(path, lines.encode(), ".jsonl", lambda copy: Export(PLAIN, read_table(copy)))
        return _recognised(export.table, task, options, [cut_off(path)] * (not whole))
    suffix, problems = ".jsonl" if layout == "lines" else suffixes(path)[0], []
    try:
        export = (
            parse(path) if suffix == suffixes(path)[0] else _through_copy(path, _bytes(path), suffix, parse)
        )
    except StimdriveError as error:
        whole_lines, _, last = _bytes(path).rpartition(b"\n")
        if suffix not in _TEXT or not last.strip():
            raise
        try:
            export, problems = _through_copy(path, whole_lines + b"\n", suffix, parse), [cut_off(path)]
        except StimdriveError:
            raise error from None
    if export.format != PLAIN:
        return replace(export, problems=problems)
    return _recognised(export.table, task, options, problems)


def ends_mid_line(path: Path) -> bool:
    """Whether a delimited file lacks its last line break."""
    return suffixes(path)[0] in (".csv", ".tsv", ".tab", ".txt") and not _bytes(path).rstrip(b"\0 ").endswith(
        (b"\n", b"\r")
    )


def _recognised(table: Table, task: Task, options: ResponseOptions, problems: list[Problem]) -> Export:
    export = (
        read_player(table)
        or read_qualtrics(table, options.columns)
        or read_psychopy(table, task)
        or read_jspsych(table, task, options.columns)
        or Export(PLAIN, table)
    )
    return replace(export, problems=[*problems, *export.problems])


def _bytes(path: Path) -> bytes:
    with open_bytes(path) as stream:
        return stream.read()


def _through_copy(path: Path, content: bytes, suffix: str, parse: Callable[[Path], Export]) -> Export:
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder) / f"copy{suffix}"
        copy.write_bytes(content)
        try:
            export = parse(copy)
        except StimdriveError as error:
            raise StimdriveError(str(error).replace(str(copy), str(path))) from None
    return replace(export, table=replace(export.table, path=path))


def _trials(path: Path, encoding: str) -> tuple[str, bool]:
    """JSON arrays of trials as JSON Lines, and whether the last was whole. JATOS joins one for each person."""
    with open_text(path, encoding) as stream:
        text = stream.read().strip()
    arrays: list[list[object]] = []
    at, whole = 0, True
    while at < len(text):
        try:
            value, at = json.JSONDecoder().raw_decode(text, at)
        except (json.JSONDecodeError, RecursionError) as error:
            if not arrays or "\n" in text[at:]:
                raise StimdriveError(f"{path} is cut off or damaged: {error}.") from None
            whole = False
            break
        arrays.append(value if isinstance(value, list) else [value])
        at += len(_GAP.match(text, at)[0])  # type: ignore[index]
    runs = [{"run_id": f"{path.stem}-{run}"} if len(arrays) > 1 else {} for run in range(1, len(arrays) + 1)]
    trials = (
        run | trial if isinstance(trial, dict) else trial
        for run, array in zip(runs, arrays, strict=True)
        for trial in array
    )
    return "".join(json.dumps(trial) + "\n" for trial in trials), whole
