"""The `geometry` group: similarity, stability and eigenspectra."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from stimdrive.cli import common

geometry = typer.Typer(
    help="Compare the geometry of models' layers and of brains.", no_args_is_help=True, rich_markup_mode=None
)

Stimuli = Annotated[
    Path | None,
    Option(
        metavar="PATH", help="What models are shown: a file of sentences, a folder of pictures, or a film."
    ),
]
Band = Annotated[
    list[str] | None, Option(metavar="NAME", help="Take this band of the study as an input. May be repeated.")
]
Layer = Annotated[
    list[int] | None, Option(metavar="N", help="Only this layer, where -1 is the last. May be repeated.")
]
Pooling = Annotated[
    str, Option(metavar="HOW", help="A sentence's vector: the mean of its tokens, or the last.")
]
Untrained = Annotated[int, Option(min=0, max=100, metavar="N", help="Add N untrained twins of each model.")]
Standardise = Annotated[
    bool, Option("--standardise", help="Z-score each unit first, so that none dominates.")
]
Group = Annotated[
    str | None, Option(metavar="COL", help="The column that names each row's passage or story.")
]


@geometry.command()
def rsa(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Models, arrays of stimuli by units, tables of responses, or a STUDY.toml.",
        ),
    ],
    out: common.OutFolder,
    stimuli: Stimuli = None,
    brain: Annotated[
        list[str] | None,
        Option(
            metavar="FILE", help="An array of one participant's responses, or of several. May be repeated."
        ),
    ] = None,
    band: Band = None,
    distance: Annotated[
        str | None, Option(metavar="NAME", help="correlation (the default), cosine, euclidean or crossnobis.")
    ] = None,
    measure: Annotated[
        str, Option(metavar="NAME", help="pearson, spearman, cosine, cka or cka-biased.")
    ] = "pearson",
    standardise: Standardise = False,
    gap: Annotated[
        int | None, Option(metavar="N", help="The rows are a time series: compare only those over N apart.")
    ] = None,
    group: Group = None,
    permutations: Annotated[int, Option(metavar="N", help="Draws of the test, or 0 for none.")] = 1000,
    layer: Layer = None,
    pooling: Pooling = "mean",
    untrained: Untrained = 0,
    text: common.Text = None,
    where: common.Where = None,
    response: common.Response = None,
    participant: common.Participant = None,
    target_column: common.TargetColumn = None,
    prose: common.Prose = None,
    encoding: common.Encoding = "utf-8",
    delimiter: common.Delimiter = None,
    decimal: common.Decimal = None,
    sheet: common.Sheet = None,
    header_row: common.HeaderRow = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
) -> None:
    """Measure how alike models, layers and brains are."""
    from stimdrive.workflows.geometry_rsa import geometry_rsa

    result = geometry_rsa(
        inputs,
        out,
        stimuli=stimuli,
        brain=brain or (),
        band=band or (),
        distance=distance,
        measure=measure,
        standardise=standardise,
        gap=gap,
        group=group,
        permutations=permutations,
        layer=layer or (),
        pooling=pooling,
        untrained=untrained,
        text=text,
        where=where or (),
        response=response or (),
        participant=participant,
        target_column=target_column,
        prose=prose,
        options=common.read_options(encoding, delimiter, decimal, sheet, header_row),
        device=device,
        seed=seed,
        overwrite=overwrite,
    )
    common.show(result, as_json)


@geometry.command()
def stability(
    models: Annotated[list[str], Argument(metavar="INPUT...", help="Models of text.")],
    out: common.OutFolder,
    stimuli: Annotated[
        Path | None, Option(metavar="FILE", help="The sentences of a story, in order.")
    ] = None,
    pairs: Annotated[
        Path | None,
        Option(metavar="FILE", help="Words in two sentences each: a table, or a data file of WiC."),
    ] = None,
    context: Annotated[int, Option(metavar="N", help="The most sentences of context.")] = 5,
    words: Annotated[int, Option(metavar="N", help="The most words of the story to compare.")] = 1500,
    distance: Annotated[
        str | None, Option(metavar="NAME", help="cosine (the default), correlation or euclidean.")
    ] = None,
    measure: Annotated[
        str,
        Option(metavar="NAME", help="pearson, spearman, cosine, cka, cka-biased, or Abnar et al.'s rowwise."),
    ] = "pearson",
    standardise: Standardise = False,
    layer: Layer = None,
    untrained: Untrained = 0,
    text: common.Text = None,
    where: common.Where = None,
    label: Annotated[
        str | None, Option(metavar="COL", help="The column of --pairs that has T for the same sense, or F.")
    ] = None,
    group: Group = None,
    prose: common.Prose = None,
    encoding: common.Encoding = "utf-8",
    delimiter: common.Delimiter = None,
    sheet: common.Sheet = None,
    header_row: common.HeaderRow = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
) -> None:
    """Measure how much each layer changes with a word's context."""
    from stimdrive.workflows.geometry_stability import geometry_stability

    result = geometry_stability(
        models,
        out,
        stimuli=stimuli,
        pairs=pairs,
        context=context,
        words=words,
        distance=distance,
        measure=measure,
        standardise=standardise,
        layer=layer or (),
        untrained=untrained,
        text=text,
        where=where or (),
        label=label,
        group=group,
        prose=prose,
        options=common.read_options(encoding, delimiter, None, sheet, header_row),
        device=device,
        seed=seed,
        overwrite=overwrite,
    )
    common.show(result, as_json)


@geometry.command()
def spectrum(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Models, arrays of stimuli by units, tables of responses or spectra, or a STUDY.toml.",
        ),
    ],
    out: common.OutFolder,
    stimuli: Stimuli = None,
    band: Band = None,
    ranks: Annotated[
        tuple[int, int] | None,
        Option(
            metavar="FIRST LAST", help="The ranks to fit: by default 4 to 100, or fewer for a small input."
        ),
    ] = None,
    first_axis: Annotated[
        str,
        Option(
            metavar="WHAT",
            help="What the first of an array's three axes is: repeats, layers or participants.",
        ),
    ] = "repeats",
    time_series: Annotated[
        bool, Option("--time-series", help="Consecutive rows are not independent.")
    ] = False,
    label: Annotated[
        str | None, Option(metavar="COL", help="Probe each layer for this column of --stimuli.")
    ] = None,
    group: Group = None,
    layer: Layer = None,
    pooling: Pooling = "mean",
    untrained: Untrained = 0,
    text: common.Text = None,
    where: common.Where = None,
    response: common.Response = None,
    participant: common.Participant = None,
    target_column: common.TargetColumn = None,
    prose: common.Prose = None,
    encoding: common.Encoding = "utf-8",
    delimiter: common.Delimiter = None,
    decimal: common.Decimal = None,
    sheet: common.Sheet = None,
    header_row: common.HeaderRow = None,
    device: common.Device = "auto",
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
) -> None:
    """Fit the exponent alpha with which an eigenspectrum decays."""
    from stimdrive.workflows.geometry_spectrum import geometry_spectrum

    result = geometry_spectrum(
        inputs,
        out,
        stimuli=stimuli,
        band=band or (),
        ranks=ranks,
        first_axis=first_axis,
        time_series=time_series,
        label=label,
        group=group,
        layer=layer or (),
        pooling=pooling,
        untrained=untrained,
        text=text,
        where=where or (),
        response=response or (),
        participant=participant,
        target_column=target_column,
        prose=prose,
        options=common.read_options(encoding, delimiter, decimal, sheet, header_row),
        device=device,
        seed=seed,
        overwrite=overwrite,
    )
    common.show(result, as_json)
