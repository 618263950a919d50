"""The stimuli that models are shown: sentences, pictures, or the frames of a film."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.tables import ReadOptions, Table, is_table, read_table
from stimdrive.base.text import check_file
from stimdrive.stimuli.corpus import Corpus, tidy

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
FILMS = (".mp4", ".mkv", ".avi", ".mov", ".webm", ".m4v", ".mpg")
SENTENCES_AT_ONCE, PICTURES_AT_ONCE = 2048, 128
FRAME_EVERY_S = 0.5


@dataclass(frozen=True)
class Reading:
    """How to read the stimuli. Each field but `options` is a flag of the same name."""

    text: str | None = None
    where: Sequence[str] = ()
    label: str | None = None
    group: str | None = None
    prose: bool | None = None
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True, eq=False)
class Stimuli:
    name: str
    kind: str
    """One of "sentences", "pictures", "frames", or "samples" of a recording."""
    count: int
    batches: Callable[[], Iterable[Sequence[Any]]] = list
    """Sentences, or pictures as arrays."""
    labels: list[str] | None = None
    group_sizes: list[int] | None = None
    """Of the runs of stimuli that belong to one passage or story."""
    files: tuple[Path, ...] = ()
    left_out: Counter[str] = field(default_factory=Counter)

    def all(self) -> list[Any]:
        return [one for batch in self.batches() for one in batch]


def given_stimuli(given: str | Path | Sequence[str], reading: Reading) -> Stimuli:
    if not isinstance(given, str | Path):
        sentences = list(given)
        return Stimuli(
            "the list",
            "sentences",
            len(sentences),
            lambda: batched(sentences, SENTENCES_AT_ONCE, strict=False),
        )
    path = Path(given)
    if path.is_file() and is_table(path):
        return table_stimuli(read_table(path, reading.options).where(reading.where), reading)
    if not path.is_dir():
        check_file(path)
    for flag in ("text", "where", "label", "group"):
        if getattr(reading, flag):
            raise StimdriveError(f"--{flag} names a column, but {path} is not a table.")
    if path.is_dir():
        return _pictures(path)
    return _frames(path) if path.suffix.lower() in FILMS else _lines(path, reading)


def table_stimuli(table: Table, reading: Reading) -> Stimuli:
    """A stimulus a row. The sentences are looked for only when a model needs them."""
    if not len(table):
        raise StimdriveError(f"{table.path} has no rows.")

    def batches() -> Iterator[Sequence[str]]:
        sentences = tidy(table.strings(table.sentence_column(reading.text))).to_pylist()
        if "" in sentences:
            raise StimdriveError(
                f"{table.path}, row {table.rows[sentences.index('')]}: the sentence is empty."
            )
        return batched(sentences, SENTENCES_AT_ONCE, strict=False)

    labels = _column(table, reading.label, "--label") if reading.label else None
    sizes = group_sizes(table, reading.group) if reading.group else None
    left_out = +Counter({"empty rows": table.empty_rows})
    return Stimuli(str(table.path), "sentences", len(table), batches, labels, sizes, (table.path,), left_out)


def group_sizes(table: Table, name: str) -> list[int]:
    sizes: dict[str, int] = {}
    for label, rows in groupby(_column(table, name, "--group")):
        if label in sizes:
            raise StimdriveError(
                f"{table.path}, row {table.rows[sum(sizes.values())]}: the group {quoted(label)} comes back after "
                "another. Keep the rows of each --group together, in their order."
            )
        sizes[label] = len(list(rows))
    return list(sizes.values())


def _column(table: Table, name: str, flag: str) -> list[str]:
    from stimdrive.recordings.sentence_tables import label_codes

    codes, labels = label_codes(table, table.require(name, flag=flag))
    return [labels[code] for code in codes]


def _lines(path: Path, reading: Reading) -> Stimuli:
    """Counted now, and read again for each model, so that a file of any size will do."""
    corpus, left_out = Corpus((path,), prose=reading.prose, options=reading.options), Counter[str]()
    count = sum(map(len, corpus.shards(2**16, left_out)))

    def batches() -> Iterator[list[str]]:
        return (shard.sentences.to_pylist() for shard in corpus.shards(SENTENCES_AT_ONCE))

    return Stimuli(str(path), "sentences", count, batches, files=(path,), left_out=left_out)


def _pictures(folder: Path) -> Stimuli:
    """In natural order. If all lie in subfolders, those are their labels."""
    from stimdrive.recordings.patterns import natural

    names = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    pictures = sorted(
        (name for name in names if name.suffix.lower() in PICTURES), key=lambda n: natural(n.as_posix())
    )
    if not pictures:
        raise StimdriveError(f"{folder} has no pictures ({', '.join(PICTURES)}). For sentences, name a file.")
    labels = [name.parts[0] for name in pictures]
    labelled = all(len(name.parts) > 1 for name in pictures) and len(set(labels)) > 1
    paths = tuple(folder / name for name in pictures)

    def batches() -> Iterator[list[Any]]:
        return (list(map(_read_picture, some)) for some in batched(paths, PICTURES_AT_ONCE, strict=False))

    left_out = +Counter({"files that are not pictures": len(names) - len(pictures)})
    return Stimuli(
        str(folder), "pictures", len(paths), batches, labels if labelled else None, None, paths, left_out
    )


def _read_picture(path: Path) -> Any:
    from PIL import Image, ImageOps

    from stimdrive.recordings.scans import readable

    with readable(path, "a picture"), Image.open(path) as stored:
        picture = ImageOps.exif_transpose(stored)
        if picture.mode.startswith("I;16"):
            picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        # Transparent parts hold any colour, so they are shown on grey.
        shown = Image.alpha_composite(Image.new("RGBA", picture.size, "grey"), picture.convert("RGBA"))
        # A batch of photographs at full size would take gigabytes, and models take a few hundred pixels.
        return np.asarray(shown.convert("RGB").reduce(max(min(shown.size) // 768, 1)))


def _frames(path: Path) -> Stimuli:
    from stimdrive.stimuli.video import film_duration, read_frames

    moments = np.arange(0, film_duration(path), FRAME_EVERY_S).tolist()

    def batches() -> Iterator[list[Any]]:
        return (read_frames(path, some) for some in batched(moments, PICTURES_AT_ONCE, strict=False))

    return Stimuli(str(path), "frames", len(moments), batches, files=(path,))
