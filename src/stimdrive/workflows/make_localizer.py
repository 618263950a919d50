"""The sentences-against-nonwords localiser."""

from collections import Counter
from pathlib import Path

import numpy as np

from stimdrive.base.errors import StimdriveError
from stimdrive.experiments.counterbalancing import slot_lists
from stimdrive.experiments.fmri import check_scanner, one_length, scanner_sessions
from stimdrive.experiments.item_files import STIMULI, Layout, item_file, read_items
from stimdrive.experiments.items import write_items
from stimdrive.experiments.localizer import BUILT_IN, TEXTS, LocalizerDesign, localizer_items, localizer_runs
from stimdrive.experiments.session import Display, Scanner
from stimdrive.experiments.study import new_study, write_study
from stimdrive.stimuli.properties import base_language
from stimdrive.workflows.made import MadeStudy, scanner_result


def make_localizer(
    path: str | Path | None,
    out: str | Path,
    *,
    participants: int | None = None,
    design: LocalizerDesign | None = None,
    scanner: Scanner | None = None,
    layout: Layout | None = None,
    display: Display | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> MadeStudy:
    """Write a study folder from sentences, or from the built-in English ones if `path` is None.

    Nonword lists are made to match, unless a table has its own under the condition "nonwords".
    """
    design, scanner, layout = (
        design or LocalizerDesign(),
        scanner or Scanner(task="langloc"),
        layout or Layout(),
    )
    if path is None and base_language(design.language) != "en":
        raise StimdriveError("The built-in sentences are English. Name a file of sentences in your language.")
    source, out = item_file(Path(path or BUILT_IN)), Path(out)
    check_scanner(scanner)
    left_out: Counter[str] = Counter()
    given = read_items([source], layout, left_out)
    items = localizer_items(given, design, np.random.default_rng(seed))
    made = sum(not item.place for item in items)
    left_out["items that the runs have no room for"] += len(given) - (len(items) - made)
    with new_study(out, overwrite=overwrite) as draft:
        sessions = []
        for slot, name in enumerate(slot_lists({"1": items}, participants), 1):
            runs = localizer_runs(items, design, slot, np.random.default_rng([seed, slot]))
            sessions += scanner_sessions("localizer", slot, name, [runs], scanner, display or Display())
        sessions = one_length(sessions, scanner.tr)
        settings = {"design": design, "scanner": scanner.model_dump(), "layout": layout, "seed": seed}
        write_study(draft, sessions, texts=TEXTS, inputs=[source], settings=settings)
        write_items(draft / STIMULI, items)

    lengths = sorted({len(item.words) for item in items})
    warnings = [f"Items have {lengths[0]} to {lengths[-1]} words, so blocks differ in length."] * (
        len(lengths) > 1
    )
    description = {
        "trials": f"{design.word_duration:g} s a word, then a button press",
        "nonwords": f"made by rule: read them over in {STIMULI}" if made else None,
    }
    return scanner_result(out, sessions, 1, {"nonword_lists_made": made}, description, left_out, warnings)
