"""What a benchmark is declared to be, and where its files are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, ValidationError, model_validator

from stimdrive.base.cache import Download
from stimdrive.base.documents import load_toml, unknown_setting
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import ReadOptions
from stimdrive.encoders.recipe import Record
from stimdrive.encoders.study import Names

Kind = Literal["brain", "behaviour", "next-word", "task"]
BenchmarkName = str | PathLike[str] | Mapping[str, Any]
USUAL = ("tuckute2024", "pereira2018", "fedorenko2016", "blank2014", "futrell2018")
PROBES = ("accuracy", "matthews", "correlation")

_Ceiling = Annotated[float, Field(gt=0, le=1)]
_Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, PathLike) else value)]
# The keys that only some kinds of data can use.
_OF_RESPONSES = {"kind", "ceiling", "brain_score_ceiling", "split", "folds"}
_OF_FILES = {"text", "where", "member", "encoding", "delimiter", "decimal", "sheet", "header_row"}
_OF_TABLES = {"response", "participant", "target", "passage", "order", "before", "group", "average", "test"}


class Declaration(Record):
    """One table of a benchmark file. docs/benchmarks.md describes each key."""

    data: _Text | None = None
    study: _Text | dict[str, Any] | None = None
    member: str | None = None
    kind: Literal["brain", "behaviour"] = "brain"
    metric: Literal["encoding", "surprisal", "perplexity", "accuracy", "matthews", "correlation"] = "encoding"
    sign: Literal[1, -1] = 1
    text: Names = ()
    response: Names = ()
    participant: str | None = None
    target: str | None = None
    passage: str | None = None
    order: str | None = None
    before: str | None = None
    group: str | None = None
    where: Names = ()
    average: bool = False
    split: Literal["passages", "blocks", "shuffled"] = "passages"
    folds: Annotated[StrictInt, Field(ge=3, le=20)] = 5
    test: Annotated[Names, BeforeValidator(lambda v: str(v) if isinstance(v, PathLike) else v)] = ()
    limit: Annotated[StrictInt, Field(ge=100)] | None = None
    ceiling: Literal["auto", "none"] | _Ceiling = "auto"
    brain_score_ceiling: _Ceiling | None = None
    credit: str = ""
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header_row: int | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.data and self.study is None:
            raise ValueError("`data` is missing")
        if self.study is not None:
            usable, what = _OF_RESPONSES | {"study"}, "a study"
            if self.metric != "encoding":
                raise ValueError('a study takes only the metric "encoding"')
        else:
            own = {"perplexity": {"limit"}, **{name: {"limit", "response", "test"} for name in PROBES}}
            responses = _OF_RESPONSES | _OF_TABLES | ({"sign"} if self.metric == "surprisal" else set())
            usable, what = _OF_FILES | own.get(self.metric, responses), f"the metric {quoted(self.metric)}"
        if idle := sorted(self.model_fields_set - usable - {"data", "metric", "credit"}):
            raise ValueError(f"`{idle[0]}` means nothing for {what}")
        if len(self.text) > 1 + (self.metric in PROBES):
            raise ValueError("`text` names one column, or two for a probe")
        if self.metric in PROBES:
            if len(self.test) > 1 or len(self.response) > 1:
                raise ValueError("a probe takes one `test` file and one `response`")
        elif needy := [key for key in ("order", "before", "test") if getattr(self, key) and not self.passage]:
            raise ValueError(f"`{needy[0]}` needs `passage`")
        return self

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(self.encoding, self.delimiter, self.decimal, self.sheet, self.header_row)


@dataclass(frozen=True)
class Benchmark:
    name: str
    declared: Declaration
    folders: tuple[Path, ...]
    """Where its files are sought, in order."""
    downloads: Mapping[str, Download] = field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        metric = self.declared.metric
        return "next-word" if metric == "perplexity" else "task" if metric in PROBES else self.declared.kind

    def read_with(self, options: ReadOptions) -> Benchmark:
        """With these for whatever the declaration does not say."""
        unsaid = {
            key: value for key, value in asdict(options).items() if key not in self.declared.model_fields_set
        }
        return self if self.downloads else replace(self, declared=self.declared.model_copy(update=unsaid))

    def find(self, name: str, cautions: list[str]) -> Path:
        """A file or folder that the declaration names."""
        paths = [folder / Path(name).expanduser() for folder in self.folders]
        if name not in self.downloads:
            return next((path for path in paths if path.exists()), paths[0])
        # Brain-Score keeps each assembly in a folder of its own.
        paths += [path for folder in self.folders for path in sorted(folder.glob(f"*/{name}"))]
        for path in filter(Path.is_file, paths):
            if not self.downloads[name].matches(path):
                cautions.append(f"{path.name} differs from the published file")
            return path
        return self.downloads[name].fetch(f"Put {name} in a folder, and name that with --data.")


def find_benchmarks(given: BenchmarkName | Sequence[BenchmarkName], data: Path | None) -> list[Benchmark]:
    """Each is a built-in name, a benchmark file or its tables, FILE.toml:NAME,NAME, a study, or a table."""
    if data is not None and not data.is_dir():
        raise StimdriveError(f"--data {data} is not a folder.")
    several = isinstance(given, Sequence) and not isinstance(given, str)
    found: dict[str, Benchmark] = {}
    for one in (given or USUAL) if several else [given]:  # type: ignore[union-attr]
        for benchmark in _find(one, (data,) if data else ()):  # type: ignore[arg-type]
            if found.setdefault(benchmark.name, benchmark) != benchmark:
                raise StimdriveError(f"Two benchmarks are called {quoted(benchmark.name)}. Rename one.")
    return list(found.values())


def _find(given: BenchmarkName, folders: tuple[Path, ...]) -> list[Benchmark]:
    if isinstance(given, Mapping):
        return _declared(given, "benchmark", "The benchmark", (Path(), *folders))
    parts = re.fullmatch(r"(.*\.toml)(?::(.*))?", str(given), re.IGNORECASE)
    path = Path(parts[1] if parts else given).expanduser()
    if parts:
        tables = load_toml(path)
        tables = {"study": path.name} if "recordings" in tables else tables
        benchmarks = _declared(tables, path.stem, str(path), (path.parent, *folders))
        return _named(parts[2], benchmarks, str(path)) if parts[2] else benchmarks
    if path.suffix:
        return _declared({"data": path}, path.name.partition(".")[0], str(path), (Path(), *folders))
    tables = _built_in()
    downloads = {
        name: Download(f"{site}/{name}", checksum)
        for site, files in tables["downloads"].items()
        for name, checksum in files.items()
    }
    built_in = [
        Benchmark(name, Declaration(**own), folders, downloads) for name, own in tables["benchmarks"].items()
    ]
    return _named(str(given), built_in, "stimdrive")


@cache
def _built_in() -> dict[str, Any]:
    return load_toml(Path(__file__).with_name("built_in.toml"))


def _named(names: str, benchmarks: list[Benchmark], whose: str) -> list[Benchmark]:
    """A name also stands for those that go on from it after a hyphen."""
    found = []
    for name in map(str.strip, names.split(",")):
        own = [one for one in benchmarks if f"{one.name.lower()}-".startswith(f"{name.lower()}-")]
        if not own:
            raise StimdriveError(
                f"{whose} has no benchmark {quoted(name)}. It has {listed((one.name for one in benchmarks), 30)}."
            )
        found += own
    return found


def _declared(tables: Mapping[str, Any], name: str, where: str, folders: tuple[Path, ...]) -> list[Benchmark]:
    """The tables are one benchmark's keys, or a table for each of several."""
    several = tables and all(isinstance(own, Mapping) for own in tables.values()) and "study" not in tables
    found = []
    for own, keys in tables.items() if several else [(name, tables)]:
        try:
            found.append(Benchmark(own, Declaration.model_validate(keys), folders))
        except ValidationError as error:
            raise StimdriveError(
                f"{where}{f', [{own}]' if several else ''}: {_explain(error.errors())}"
            ) from None
    return found


def _explain(errors: list[Any]) -> str:
    error = min(errors, key=lambda one: one["type"] != "extra_forbidden")
    key = str(error["loc"][0]) if error["loc"] else ""
    if error["type"] == "extra_forbidden":
        return unknown_setting(key, Declaration.model_fields)
    if error["type"] == "value_error":
        return f"{f'`{key}`: ' if key else ''}{error['ctx']['error']}."
    causes = dict.fromkeys(one["msg"].removeprefix("Input ") for one in errors if one["loc"][:1] == (key,))
    return f"`{key}` {', or '.join(causes)}, but has {error['input']!r}."
