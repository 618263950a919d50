"""A self-paced reading study."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.summary import plural
from stimdrive.experiments.counterbalancing import Orderer, imbalances, make_lists, slot_lists
from stimdrive.experiments.item_files import (
    STIMULI,
    Layout,
    add_questions,
    item_file,
    read_items,
    read_side_items,
)
from stimdrive.experiments.items import FILLER, PRACTICE, condition_counts, word_count, write_items
from stimdrive.experiments.reading import ReadingDesign, reading_sessions, reading_texts
from stimdrive.experiments.session import Display
from stimdrive.experiments.study import new_study, write_study
from stimdrive.workflows.made import MadeStudy, design_cautions, item_versions

# Only for the estimate of a session's length.
WORD_S, TRIAL_S, QUESTION_S = 0.35, 1.0, 3.0
LONG_MINUTES = 60


def make_reading(
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    participants: int | None = None,
    fillers: str | Path | None = None,
    practice: str | Path | None = None,
    questions: str | Path | None = None,
    parts: int = 1,
    max_repeats: int | None = None,
    design: ReadingDesign | None = None,
    layout: Layout | None = None,
    display: Display | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> MadeStudy:
    """Write a study folder from a `design` folder, tables, Linger files, lists of sentences or stories.

    Rows that share an item are its versions, and make a Latin square. `parts` shares the items out, so that each
    participant reads only one part of them.
    """
    design, layout, out = design or ReadingDesign(), layout or Layout(), Path(out)
    inputs = [item_file(Path(path)) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    left_out: Counter[str] = Counter()
    items = read_items(inputs, layout, left_out)
    for role, side in ((FILLER, fillers), (PRACTICE, practice)):
        if side is not None:
            inputs.append(item_file(Path(side)))
            names = {item.name for item in items}
            items += (added := read_side_items(inputs[-1], role, layout, left_out))
            if clash := next((item for item in added if item.name in names), None):
                raise StimdriveError(f"{clash.place}: there is already an item {quoted(clash.name)}.")
    if questions is not None:
        inputs.append(Path(questions))
        items = add_questions(items, inputs[-1], layout)
    warm_up = list(dict.fromkeys(item for item in items if item.is_practice))
    if all(item.is_practice for item in items):
        raise StimdriveError(f"{inputs[0]} has only practice items.")

    lists = make_lists([item for item in items if not item.is_practice], parts, np.random.default_rng(seed))
    slots, orderer = slot_lists(lists, participants), Orderer(max_repeats)
    with new_study(out, overwrite=overwrite) as draft:
        sessions = reading_sessions(lists, slots, warm_up, design, orderer, display or Display(), seed)
        asked = any(item.queries for item in items)
        settings = {
            "design": design,
            "layout": layout,
            "parts": parts,
            "max_repeats": max_repeats,
            "seed": seed,
        }
        texts = reading_texts(design, questions=asked, practice=bool(warm_up))
        write_study(draft, sessions, texts=texts, inputs=inputs, settings=settings)
        write_items(draft / STIMULI, items)

    first, kinds = lists[slots[0]], Counter(trial.kind for trial in sessions[0].trials)
    words = round(sum(map(word_count, [*first, *warm_up])))
    minutes = (words * WORD_S + kinds["reading"] * TRIAL_S + kinds["question"] * QUESTION_S) / 60
    warnings = [caution for source in inputs for caution in design_cautions(source)]
    warnings += [*imbalances(lists, len(slots)), *orderer.warnings()]
    if unscored := sum(query.answer is None for item in set(items) for query in item.queries):
        warnings.append(f"No answer is given for {plural(unscored, 'question')}, which will not be scored.")
    if minutes > LONG_MINUTES:
        warnings.append("That is a long session. --parts shares the items out between participants.")
    return MadeStudy(
        out=str(out),
        paradigm="reading",
        participants=len(slots),
        lists=len(lists),
        conditions=condition_counts(first),
        minutes=round(minutes, 1),
        design={
            "mode": design.mode,
            "words": words,
            "practice": len(warm_up),
            "questions": kinds["question"],
            "breaks": kinds["break"],
        },
        description={
            "versions": item_versions(items),
            "session": f"{design.mode}; {plural(words, 'word')}, {plural(kinds['question'], 'question')}, "
            f"{plural(kinds['break'], 'break')}; about {plural(max(round(minutes), 1), 'minute')}",
            "practice": plural(len(warm_up), "item") if warm_up else "none: add some with --practice",
        },
        left_out=dict(+left_out),
        warnings=warnings,
    )
