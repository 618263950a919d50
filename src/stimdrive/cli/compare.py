"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stimdrive.cli import common, compute


def compare(
    out: common.OutFolder,
    models: Annotated[
        list[str] | None,
        Argument(
            metavar="MODEL...",
            help="A hub name or a folder; NAME@REV,REV for checkpoints; NAME:static for its input embeddings; "
            "a file of word vectors; or FILE.py:FUNCTION.",
        ),
    ] = None,
    benchmark: Annotated[
        list[str] | None,
        Option(
            metavar="B",
            help="A benchmark file, a study, a table, or built in: tuckute2024, pereira2018, fedorenko2016, "
            "blank2014 and futrell2018 (the default), wikitext2, glue. May be repeated.",
        ),
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="A folder that holds the benchmarks' data.")
    ] = None,
    untrained: Annotated[
        int, Option(min=0, max=100, metavar="N", help="Also score so many untrained twins of each.")
    ] = 0,
    protocol: Annotated[
        str, Option(metavar="NAME", help="default, or brain-score for comparing with its published numbers.")
    ] = "default",
    pooling: Annotated[
        str, Option(metavar="mean|last", help="How a sample's words make one vector.")
    ] = "mean",
    context: Annotated[
        int | None,
        Option(metavar="N", help="Tokens that a word sees: 512 in a causal model, and 32 in others."),
    ] = None,
    precision: Annotated[
        str, Option(metavar="NAME", help="float32, or auto: the fastest that agrees with float32.")
    ] = "auto",
    scores: Annotated[
        Path | None, Option(metavar="TABLE", help="In place of models: relate the scores in this table.")
    ] = None,
    encoding: common.Encoding = "utf-8",
    delimiter: common.Delimiter = None,
    decimal: common.Decimal = None,
    sheet: common.Sheet = None,
    header_row: common.HeaderRow = None,
    device: common.Device = "auto",
    cluster: compute.Kind = None,
    partition: compute.Partition = None,
    time: compute.Time = None,
    gpus: compute.Gpus = None,
    account: compute.Account = None,
    cpus: compute.Cpus = None,
    memory: compute.Memory = None,
    jobs: compute.Jobs = None,
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
) -> None:
    """Find which model best predicts brains, reading times and tasks."""
    from stimdrive.workflows.compare import compare

    result = compare(
        models or [],
        out,
        benchmarks=benchmark or (),
        data=data,
        untrained=untrained,
        protocol=protocol,
        pooling=pooling,
        context=context,
        precision=precision,
        scores=scores,
        options=common.read_options(encoding, delimiter, decimal, sheet, header_row),
        device=device,
        cluster=compute.cluster_of(cluster, partition, time, gpus, account, cpus, memory, jobs),
        seed=seed,
        overwrite=overwrite,
    )
    common.show(result, as_json)
