"""The `make prediction` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stimdrive.cli import common, study_flags
from stimdrive.cli.align import Tier


def prediction(
    path: Annotated[Path, Argument(metavar="INPUT", help="A story's transcript, or its audio.")],
    out: common.OutFolder,
    audio: Annotated[
        Path | None,
        Option(metavar="FILE", help="The audio, unless it lies beside INPUT under the same name."),
    ] = None,
    transcript: Annotated[Path | None, Option(metavar="FILE", help="The transcript, likewise.")] = None,
    no_audio: Annotated[
        bool, Option("--no-audio", help="Make the spoken version without sound, for `run --simulate` only.")
    ] = False,
    text: Annotated[
        Path | None, Option(metavar="FILE", help="The story as written, to restore case and punctuation.")
    ] = None,
    tier: Tier = None,
    probes: Annotated[
        Path | None, Option(metavar="TABLE", help="Your own probes: position or word, and perhaps list.")
    ] = None,
    participants: Annotated[
        int | None, Option(metavar="N", help="By default 50 for each list and modality.")
    ] = None,
    modality: Annotated[str, Option(metavar="NAME", help="both, spoken or written.")] = "both",
    lists: Annotated[int | None, Option(metavar="N", help="Lists of probes. By default 3.")] = None,
    per_list: Annotated[
        int | None, Option(metavar="N", help="Probes in a list. By default one for every 25 words.")
    ] = None,
    spacing: Annotated[int, Option(metavar="N", help="The fewest words from one probe to the next.")] = 10,
    time_limit: Annotated[float, Option(metavar="S", help="Seconds for a guess.")] = 15.0,
    margin: Annotated[
        float, Option(metavar="S", help="The fewest seconds from the sound's stop to a probe's onset.")
    ] = 0.08,
    model: Annotated[
        str, Option(metavar="M", help="The causal language model that sorts words into quadrants.")
    ] = "openai-community/gpt2",
    context: Annotated[int, Option(metavar="N", help="Words that the model sees before each one.")] = 100,
    embeddings: Annotated[
        str | None, Option(metavar="M", help="The model that compares its guesses with the true word.")
    ] = None,
    language: common.Language = "en",
    stop_words: Annotated[
        Path | None, Option(metavar="FILE", help="Words that are never probes, in place of the English list.")
    ] = None,
    questions: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Asked at the end, with the columns question, answer and wrong."),
    ] = None,
    font: study_flags.Font = "",
    height: study_flags.Height = 0.04,
    dark: study_flags.Dark = False,
    seed: common.Seed = 0,
    encoding: common.Encoding = "utf-8",
    delimiter: common.Delimiter = None,
    decimal: common.Decimal = None,
    sheet: common.Sheet = None,
    header_row: common.HeaderRow = None,
    device: common.Device = "auto",
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
) -> None:
    """Next-word prediction: a story, heard or read, stops for guesses."""
    from stimdrive.workflows.make_prediction import make_prediction

    result = make_prediction(
        path,
        out,
        audio=audio,
        no_audio=no_audio,
        transcript=transcript,
        text=text,
        tier=tier,
        probes=probes,
        participants=participants,
        modality=modality,
        lists=lists,
        per_list=per_list,
        spacing=spacing,
        time_limit=time_limit,
        margin=margin,
        model=model,
        context=context,
        embeddings=embeddings,
        language=language,
        stop_words=stop_words,
        questions=questions,
        display=study_flags.display(font, height, dark),
        seed=seed,
        device=device,
        options=common.read_options(encoding, delimiter, decimal, sheet, header_row),
        overwrite=overwrite,
    )
    common.show(result, as_json)
