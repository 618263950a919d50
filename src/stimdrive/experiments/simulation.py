"""A model participant, who performs a session at full speed and without a window."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from stimdrive.base.arrays import Floats
from stimdrive.base.progress import Advance
from stimdrive.experiments.player.plan import Plan, Record
from stimdrive.experiments.player.rows import Row
from stimdrive.experiments.predictability import context_starts

if TYPE_CHECKING:
    from stimdrive.models.words import WordModel

# A word's expected reading time, in milliseconds. An analysis of simulated data should recover these.
BASE_MS, MS_PER_BIT, MS_PER_PREVIOUS_BIT, MS_PER_LETTER = 250.0, 4.0, 2.0, 3.0
PERSON_SD, WORD_SD = 0.15, 0.2  # Of the log of a factor on that time, whose mean is 1.
ACCURACY = 0.9
CONTEXT_WORDS, GUESSES = 100, 20
BLOCK = 50  # Probes between two reports of progress.

Text = tuple[str, ...]


class Mind:
    """The language model, loaded when first needed. All participants share its answers."""

    def __init__(self, name: str, device: str) -> None:
        self.name, self.device = name, device
        self.surprisals: dict[Text, Floats] = {}
        self.guesses: dict[str, list[tuple[str, float]]] = {}

    @cached_property
    def _model(self) -> WordModel:
        from stimdrive.models.words import WordModel

        return WordModel(self.name, device=self.device)

    def read(self, every: Iterable[Text]) -> None:
        if texts := [text for text in dict.fromkeys(every) if text not in self.surprisals]:
            values = self._model.surprisal(texts)
            bits = np.split(np.nan_to_num(values.surprisal), values.offsets[1:-1])
            self.surprisals.update(zip(texts, bits, strict=True))

    def guess(self, contexts: Iterable[str], advance: Advance = lambda done: None) -> None:
        # Sorted, so that contexts with the same start share their computation.
        for block in batched(sorted(set(contexts) - self.guesses.keys()), BLOCK, strict=False):
            self.guesses.update(zip(block, self._model.likeliest(block, GUESSES, bare=True), strict=True))
            advance(len(block))


def probe_contexts(session: Record) -> dict[int, str]:
    """The words before each probe, by its trial's number."""
    told: dict[str, list[str]] = defaultdict(list)
    contexts = {}
    for number, trial in enumerate((trial for run in session["runs"] for trial in run["trials"]), 1):
        if trial["kind"] == "prediction":
            words = told[trial["item"]]
            words += trial["words"]
            if trial["probe"]:
                contexts[number] = " ".join(words[context_starts(np.array([len(words)]), CONTEXT_WORDS)[0] :])
    return contexts


class ModelParticipant:
    name = "model"

    def __init__(self, plan: Plan, mind: Mind, rng: np.random.Generator, spoken_advantage: float = 0) -> None:
        """`spoken_advantage` is the chance that a listener knows a probe, and need not guess."""
        self.knows = spoken_advantage if plan.session["modality"] == "spoken" else 0
        self.scanner, self.mind, self.rng = plan.session["scanner"], mind, rng
        self.speed, self.clock = self._factor(PERSON_SD), 0.0
        # An item is one context, however many pages or stretches it has.
        self.words: dict[str, list[str]] = defaultdict(list)
        trials = [trial for run in plan.session["runs"] for trial in run["trials"]]
        for trial in trials:
            if trial["kind"] == "reading":
                self.words[trial["item"]] += trial["words"]
        self.contexts = probe_contexts(plan.session)
        mind.read(map(tuple, self.words.values()))
        mind.guess(self.contexts.values())

    def screen(self, text: str, keys: list[str]) -> Row:
        return self._press(3000) | {"response": keys[0]}

    def reading(self, trial: Record) -> list[Row]:
        bits = [0.0, *self.mind.surprisals[tuple(self.words[trial["item"]])].tolist()]
        self.clock += 1
        return [
            self._press(
                BASE_MS
                + MS_PER_BIT * bits[at]
                + MS_PER_PREVIOUS_BIT * bits[at - 1]
                + MS_PER_LETTER * len(word)
            )
            for at, word in enumerate(trial["words"], trial["first_position"])
        ]

    def question(self, trial: Record) -> Row:
        return self._press(2000) | {"response": self._choose(trial["options"], trial["answer"])}

    def notice(self, text: str) -> None:
        self.clock += 1.5

    def prediction(self, trial: Record) -> Row:
        duration = trial["stop"] - trial["start"]
        self.clock += duration
        if trial["probe"] is None:
            return {"duration": duration}
        words, log_probabilities = zip(*self.mind.guesses[self.contexts[trial["trial"]]], strict=True)
        guess = words[int(np.argmax(log_probabilities + self.rng.gumbel(size=len(words))))]
        if self.knows and self.rng.random() < self.knows:
            guess = trial["probe"]["word"]
        return self._press(min(3000, 250 * trial["time_limit"])) | {"response": guess, "duration": duration}

    def scan(self, run: Record, sync: Callable[[], None]) -> Iterator[tuple[Record | None, Row]]:
        tr, pulse = self.scanner["tr"], {"kind": "trigger", "response": self.scanner["trigger_keys"][0]}
        rows: list[tuple[Record | None, Row]] = [
            (None, pulse | {"onset": volume * tr}) for volume in range(round(run["duration"] / tr))
        ]
        for trial in run["trials"]:
            cells = {"onset": trial["onset"], "duration": trial["duration"]}
            if trial["kind"] == "attention":
                key = self._choose(self.scanner["response_keys"][:2], trial["answer"])
                cells |= {"response": key, "rt": round(600 * self.speed * self._factor(WORD_SD), 1)}
                rows.append(
                    (None, {"kind": "button", "onset": trial["onset"] + cells["rt"] / 1000, "response": key})
                )
            rows.append((trial, cells))
        yield from sorted(rows, key=lambda pair: pair[1]["onset"])
        yield None, {"kind": "end", "onset": run["duration"]}

    def _press(self, expected_ms: float) -> Row:
        onset, rt = self.clock, round(expected_ms * self.speed * self._factor(WORD_SD), 1)
        self.clock += rt / 1000
        return {"onset": onset, "rt": rt}

    def _factor(self, sd: float) -> float:
        return math.exp(self.rng.normal(-(sd**2) / 2, sd))

    def _choose(self, options: list[str], answer: str | None) -> str:
        if answer in options and self.rng.random() < ACCURACY:
            return answer
        others = [option for option in options if option != answer] or options
        return others[self.rng.integers(len(others))]
