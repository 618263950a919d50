"""Pooling files of responses, with an account of every row that is left out."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.provenance import file_hash
from stimdrive.base.summary import plural
from stimdrive.base.text import Paths
from stimdrive.experiments.responses import stimuli
from stimdrive.experiments.responses.export import COMPLETE, OURS, PILOT, PLAIN, UNFINISHED
from stimdrive.experiments.responses.files import find_study, read_exports
from stimdrive.experiments.responses.options import ResponseOptions, Task
from stimdrive.experiments.responses.result import COLUMNS, Problem, Responses, describe
from stimdrive.experiments.responses.stimuli import PLACE
from stimdrive.experiments.responses.tidy import tidy
from stimdrive.experiments.session import Session
from stimdrive.experiments.study import read_study
from stimdrive.stats.links import linked_groups

# Where a program does not record who finished: the share of the usual number of trials that it takes.
FINISHED_SHARE = 0.9
FEW_ITEMS = 10

_CONTENT = ["item", "condition", "position", "word", "response", "value"]
_STATES = {
    "declined": "declined consent",
    "failed": "failed a check",
    "excluded": "fell below the study's own threshold",
}


def read_responses(paths: Paths, task: Task, options: ResponseOptions | None = None) -> Responses:
    """Read files, folders of them, or a study folder. `task` is "reading" or "prediction"."""
    options = options or ResponseOptions()
    given = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    source = None if options.stimuli is None else Path(options.stimuli)
    study = read_study(source) if source and source.is_dir() else find_study(given)
    if study and study.paradigm != task:
        raise StimdriveError(f"{study.folder} is a {study.paradigm} study, not a {task} study.")
    sessions = study.sessions() if study else []

    pool = _Pool(given, task, options)
    pool.choose_real_or_simulated(options.simulated)
    pool.refuse_other_studies(task)
    pool.drop(~pool.rows["selected"] & (pool.rows["format"] != OURS), "not selected", "by --where")
    pool.drop_people(options.exclude)
    pool.drop(pool.rows["practice"], "practice", "before the study began")
    known = None
    if source and not source.is_dir():
        known = stimuli.read_stimuli(source, task, options)
    pool.rows = stimuli.name_questions(pool.rows, known, pool.problems)
    pool.drop_copies(task)

    answers = pool.answers()
    if known is None and sessions:
        known = stimuli.session_words(sessions)
    elif known is None and task == "reading" and answers["sentence"].ne("").any():
        known = stimuli.sentence_words(answers, answers)
    elif known is None:
        known = stimuli.commonest(answers)
    elif task == "reading" and known["word"].eq("").all():
        known = stimuli.sentence_words(known, answers)
    # Mixed studies are refused before anyone is set aside as unfinished.
    matched = stimuli.match(answers, known, task, mismatches := list[Problem]())
    pool.check_links(explained=bool(sessions or source))
    pool.drop_repeats(task)
    pool.drop_unfinished(sessions, task, keep=options.keep_unfinished)
    pool.drop(~pool.rows["selected"] & pool.rows["answered"], "not selected", "by --where")
    if mismatches:
        matched = stimuli.match(pool.answers(), known, task, pool.problems)
    rows = matched[matched.index.isin(pool.answers().index)]

    # A table of words may repeat its trial's score in every row.
    scored = pool.rows[pool.rows["correct"].notna()]
    scored = scored[
        ~(scored["answered"] & scored.duplicated(["participant", "item", "condition", "answered"]))
    ]
    return Responses(
        rows=rows[COLUMNS].reset_index(drop=True),
        questions=scored[["participant", "item", "correct"]].astype({"correct": bool}).reset_index(drop=True),
        texts=known[[*PLACE, "word"]].reset_index(drop=True),
        problems=pool.problems,
        simulated=bool(rows["simulated"].any()),
        files=pool.files + ([source] if source and source.is_file() else []),
        formats=list(rows["format"].unique()),
        study=study,
    )


class _Pool:
    """All the files' rows, as they are narrowed down."""

    def __init__(self, paths: Sequence[Path], task: Task, options: ResponseOptions) -> None:
        self.problems: list[Problem] = []
        self.files: list[Path] = []
        frames: list[pd.DataFrame] = []
        seen: dict[bytes | str, Path] = {}
        for export in read_exports(paths, task, options, self.problems):
            path = export.table.path
            if not len(export.table):
                self.problems += [*export.problems, Problem("no responses", path.name)]
                continue
            frame = tidy(export, task, options, own := list(export.problems))
            # By content, so that a copy under another name, or saved another way, is known too.
            timed = frame["value"].notna().any() and frame["answered"].any()
            content = frame[[*_CONTENT, "simulated", *["participant"] * (not timed)]]
            marks: list[bytes | str] = [pd.util.hash_pandas_object(content, index=False).to_numpy().tobytes()]
            # Where the file names the participant, a copy has a new one. A few bare guesses may agree by chance.
            if export.format != PLAIN or len(frame) >= FEW_ITEMS:
                marks.append(file_hash(path))
            if first := next((seen[mark] for mark in marks if mark in seen), None):
                detail = f"{path} is the same as {first}" if path != first else str(path)
                self.problems.append(Problem("file given twice", detail, int(frame["answered"].sum())))
                continue
            seen |= dict.fromkeys(marks, path)
            if any(path.name == other.name for other in self.files):
                frame["file"] = str(Path(path.resolve().parent.name) / path.name) + f" ({len(frames) + 1})"
            self.files.append(path)
            self.problems += own
            frames.append(frame)
        if not frames:
            raise self._nothing_left(f"{listed(map(str, paths))} holds no responses.")
        self.rows = pd.concat(frames, ignore_index=True)

    def answers(self) -> pd.DataFrame:
        if not self.rows["answered"].any():
            raise self._nothing_left("No responses are left.")
        return self.rows[self.rows["answered"]]

    def _nothing_left(self, message: str) -> StimdriveError:
        return StimdriveError("\n".join(filter(None, [message, describe(self.problems)])))

    def drop(self, mask: pd.Series[bool], kind: str, detail: str) -> None:
        if count := int((mask & self.rows["answered"]).sum()):
            self.problems.append(Problem(kind, detail, count))
        if mask.any():
            self.rows = self.rows[~mask]

    def drop_each(
        self,
        mask: pd.Series[bool],
        kind: str,
        detail: Callable[[str, pd.DataFrame], str],
        *,
        keep: bool = False,
    ) -> None:
        """A problem for each participant in `mask`."""
        for name, own in self.rows[mask].groupby("participant", sort=False):
            self.problems.append(Problem(kind, detail(str(name), own), int(own["answered"].sum()), not keep))
        if mask.any() and not keep:
            self.rows = self.rows[~mask]

    def choose_real_or_simulated(self, simulated: bool) -> None:
        marked = self.rows["simulated"]
        if simulated and not marked.any():
            raise StimdriveError("--simulated was given, but no participant is simulated.")
        if not marked.all():
            other = marked != simulated
            people = f"{self.rows['participant'][other].nunique():,} participants"
            if simulated:
                self.drop(other, "real", f"{people}, because of --simulated")
            else:
                self.drop(other, "simulated", f"{people}; --simulated analyses them instead")

    def refuse_other_studies(self, task: Task) -> None:
        for column in ("paradigm", "study"):
            named = self.rows[self.rows[column] != ""]
            names = set(named[column])
            if len(names) > 1:
                raise _mixed([(quoted(str(name)), own) for name, own in named.groupby(column)])
            if column == "paradigm" and names - {task}:
                raise StimdriveError(
                    f"{named['file'].iloc[0]} is from a {names.pop()} study, not a {task} study."
                )

    def drop_people(self, names: Sequence[str]) -> None:
        people = self.rows["participant"]
        if unknown := [name for name in names if not people.eq(name).any()]:
            raise StimdriveError(
                f"--exclude {quoted(unknown[0])} is not a participant. They are {listed(people.unique())}."
            )
        self.drop_each(people.isin(names), "excluded by name", lambda name, _: name)
        # With nobody else, it is the pilots who are to be analysed.
        pilots = self.rows["state"] == PILOT
        self.drop_each(pilots, PILOT, lambda name, _: name, keep=bool(pilots.all()))
        self.drop_each(
            ~self.rows["state"].isin(["", COMPLETE, UNFINISHED, PILOT]),
            "screened out",
            lambda name, own: f"{name} ({_STATES.get(own['state'].iloc[-1], own['state'].iloc[-1])})",
        )

    def drop_copies(self, task: Task) -> None:
        rows = self.rows
        ours = rows["format"] == OURS
        # Elsewhere the trials are counted by us, afresh in each file.
        marks = rows.assign(
            trial=rows["trial"].where(ours, 0), row=rows["row"].where(~rows["answered"] & ~ours, 0)
        )
        marks["row"] = marks[marks["row"] > 0].groupby(["file", "participant", "item"]).cumcount()
        copies = marks.duplicated(["participant", "visit", "attempt", "trial", "row", "correct", *_CONTENT])
        copies &= rows["participant"] != ""
        if task == "reading":
            copies &= (
                ~rows["answered"] | rows["value"].notna()
            )  # Only a time tells a copy from a second reading.
        self.drop_each(copies & rows["answered"], "rows sent twice", lambda name, _: name)
        self.rows = rows[~copies]
        if task == "reading":
            # A submission that is sent again gets a new name. No two people have the same ten times.
            answers = self.answers()
            hashes = (
                pd.util.hash_pandas_object(answers[_CONTENT], index=False)
                .groupby(answers["participant"], sort=False)
                .sum()
            )
            varied = answers.groupby("participant")["value"].nunique() >= 10
            twins = hashes.index[hashes.duplicated() & varied.reindex(hashes.index)]
            self.drop_each(
                self.rows["participant"].isin(twins),
                "rows sent twice",
                lambda name, _: f"{name} is the same as {hashes.index[hashes == hashes[name]][0]}",
            )
        answers = self.answers()
        spread = answers.groupby("participant")["file"].transform("nunique").gt(1) & answers[
            "participant"
        ].ne("")
        self.drop_each(
            spread.reindex(self.rows.index, fill_value=False),
            "one code in several files",
            lambda name, own: f"{name} in {listed(own['file'].unique())} is taken as one person",
            keep=True,
        )

    def drop_repeats(self, task: Task) -> None:
        """The first attempt counts, unless a power cut left only part of it."""
        rows = self.rows[
            (self.rows["format"] == OURS) & (self.rows["answered"] | self.rows["correct"].notna())
        ]
        trial = ["participant", "visit", "trial"]
        attempts = rows.groupby([*trial, "attempt"]).size().sort_values(ascending=False, kind="stable")
        first = attempts.reset_index().drop_duplicates(trial).set_index([*trial, "attempt"]).index
        later = rows.index[~pd.MultiIndex.from_frame(rows[[*trial, "attempt"]]).isin(first)]
        answers = self.answers().drop(index=later, errors="ignore")
        again = answers.duplicated(["participant", *PLACE, *["modality"] * (task == "prediction")])
        anonymous = answers["participant"] == ""
        if task == "reading" and (again & anonymous).any():
            row = answers[again & anonymous].iloc[0]
            raise StimdriveError(
                f"{row['file']}, row {row['row']}: word {row['position']} of item {quoted(row['item'])} comes "
                "twice, and no column names the participants.\n"
                "Pass --column participant=COL, or --column participant=file if each file is one person."
            )
        repeated = pd.Series(
            self.rows.index.isin(later.union(answers.index[again & ~anonymous])), self.rows.index
        )
        self.drop_each(
            repeated, "repeated trial", lambda name, own: f"{name}, item {listed(own['item'].unique(), 3)}"
        )

    def drop_unfinished(self, sessions: list[Session], task: Task, *, keep: bool) -> None:
        rows = self.rows
        people = rows.groupby("participant", sort=False)[["format", "slot", "list"]].first()
        people = people[people.index != ""]
        states = rows.groupby("participant")["state"].agg(set)
        answers = self.answers()
        sizes = stimuli.session_sizes(sessions)
        counted = rows["answered"] | (rows["correct"].notna() & bool(sizes))
        done = counted.astype(int).groupby(rows["participant"]).sum().reindex(people.index)
        if task == "reading" and not sizes:
            # Lists differ in their words more than in their items.
            items = answers.groupby("participant")["item"].nunique().reindex(people.index, fill_value=0)
            done = items if items.max() >= FEW_ITEMS else done
        usual = done.groupby(people["list"]).transform(lambda own: own[own >= own.median()].mode().max())
        # Someone who is alone in a list is set against the other lists.
        usual = usual.where(
            people.groupby("list")["list"].transform("size") > 1, np.maximum(usual, usual.median())
        )
        unfinished, short = {}, {}
        for name, (form, slot, _) in zip(people.index, people.itertuples(index=False), strict=True):
            expected = sizes[slot] if form == OURS and slot in sizes else usual[name]
            detail = f"{name} did {done[name] / max(expected, 1):.0%}"
            if form == OURS and slot in sizes:
                stopped = done[name] < expected
            elif states[name] & {COMPLETE, UNFINISHED}:
                stopped, detail = COMPLETE not in states[name], name
            else:
                stopped = done[name] < (1 if form == OURS else FINISHED_SHARE) * expected or not done[name]
                # A plain table may have been cleaned already, and its people need not have had the same trials.
                if (stopped and form == PLAIN) or (not stopped and done[name] < expected):
                    short[name], stopped = f"{detail} of the usual number", False
            if stopped:
                unfinished[name] = detail
        hint = "unfinished participant"
        self.drop_each(
            rows["participant"].isin(list(unfinished)), hint, lambda name, _: unfinished[name], keep=keep
        )
        self.drop_each(
            self.rows["participant"].isin(list(short)), "fewer trials", lambda name, _: short[name], keep=True
        )
        if unfinished and not self.rows["answered"].any():
            raise self._nothing_left("Nobody finished. --keep-unfinished analyses what there is.")

    def check_links(self, *, explained: bool) -> None:
        """Groups of people who share no item are different lists, or different studies."""
        answers = self.answers()
        people, items = (pd.factorize(answers[name])[0] for name in ("participant", "item"))
        labels = linked_groups(people, items, int(people.max()) + 1)[people]
        groups = [own for _, own in answers.groupby(labels)]
        lists = [name for own in groups for name in own["list"].unique()]
        if explained or len(groups) == 1 or ("" not in lists and len(set(lists)) == len(lists)):
            return
        named = [(f"{own['format'].iloc[0]}, with item {quoted(own['item'].iloc[0])}", own) for own in groups]
        if answers["format"].nunique() > 1 or (
            answers["format"].eq(OURS).all() and min(map(len, groups)) > FEW_ITEMS
        ):
            raise _mixed(named)
        detail = "; ".join(_described(*group) for group in named[:4])
        self.problems.append(
            Problem("no items in common", f"{len(groups)} groups: {detail}", len(answers), False)
        )


def _described(name: str, rows: pd.DataFrame) -> str:
    people = rows["participant"].nunique()
    return f"{name}: {plural(people, 'participant')} in {listed(rows['file'].unique(), 3)}"


def _mixed(groups: list[tuple[str, pd.DataFrame]]) -> StimdriveError:
    lines = "".join(f"\n  {_described(*group)}" for group in groups[:10])
    return StimdriveError(f"The files mix {len(groups)} studies:{lines}\nAnalyse each by itself.")
