"""An event-related or blocked fMRI study."""

from collections import Counter
from pathlib import Path

import numpy as np

from stimdrive.base.errors import StimdriveError
from stimdrive.base.summary import plural
from stimdrive.experiments.counterbalancing import USUAL_REPEATS, Orderer, imbalances, make_lists, slot_lists
from stimdrive.experiments.fmri import (
    FmriDesign,
    Scheduler,
    check_lengths,
    check_scanner,
    fmri_texts,
    one_length,
    scanner_sessions,
)
from stimdrive.experiments.item_files import STIMULI, Layout, item_file, read_items
from stimdrive.experiments.items import condition_counts, write_items
from stimdrive.experiments.session import Display, Scanner
from stimdrive.experiments.study import new_study, write_study
from stimdrive.workflows.made import MadeStudy, design_cautions, item_versions, scanner_result


def make_fmri(
    path: str | Path,
    out: str | Path,
    *,
    participants: int | None = None,
    parts: int = 1,
    max_repeats: int | None = None,
    design: FmriDesign | None = None,
    scanner: Scanner | None = None,
    layout: Layout | None = None,
    display: Display | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> MadeStudy:
    """Write a study folder from a `design` folder or a table. Each participant sees each item once."""
    design, scanner, layout = design or FmriDesign(), scanner or Scanner(task="sentences"), layout or Layout()
    source, out, display = item_file(Path(path)), Path(out), display or Display()
    check_scanner(scanner)
    left_out: Counter[str] = Counter()
    every = read_items([source], layout, left_out)
    items = [item for item in every if not item.is_practice]
    left_out["practice items"] += len(every) - len(items)
    if not items:
        raise StimdriveError(f"{source} has only practice items.")
    check_lengths(items, design)
    lists = make_lists(items, parts, np.random.default_rng(seed))
    slots, blocked = slot_lists(lists, participants), design.block_size > 1
    scheduler = Scheduler(design, scanner, Orderer(max_repeats, 2 if blocked else USUAL_REPEATS))
    with new_study(out, overwrite=overwrite) as draft:
        sessions = []
        for slot, name in enumerate(slots, 1):
            visits = scheduler.visits(lists[name], np.random.default_rng([seed, slot]))
            sessions += scanner_sessions("fmri", slot, name, visits, scanner, display)
        sessions = one_length(sessions, scanner.tr)
        settings = {
            "design": design,
            "scanner": scanner.model_dump(),
            "layout": layout,
            "parts": parts,
            "max_repeats": max_repeats,
            "seed": seed,
        }
        write_study(draft, sessions, texts=fmri_texts(design, scanner), inputs=[source], settings=settings)
        write_items(draft / STIMULI, items)

    warnings = [*design_cautions(source), *imbalances(lists, len(slots)), *scheduler.orderer.warnings()]
    if any(count % design.block_size for own in lists.values() for count in condition_counts(own).values()):
        warnings.append(f"Some blocks are short, since {design.block_size} does not divide every condition.")
    gain = round(float(np.mean(scheduler.gains)), 3) if scheduler.gains else None
    kind = f"blocks of {design.block_size}" if blocked else "event-related"
    description = {
        "versions": item_versions(items),
        "trials": f"{kind}; a sentence for {design.duration:g} s, then a cross for {design.pause:g} s",
        "jitter": f"±{design.jitter:g} s, {gain - 1:.0%} more efficient than a random one" if gain else None,
        "attention": f"{plural(design.attention, 'cue')} a run"
        if design.attention
        else "none: see --attention",
    }
    return scanner_result(out, sessions, len(lists), {"jitter_gain": gain}, description, left_out, warnings)
