"""People's guesses against models': everything that is measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from stimdrive.analysis.prediction.answers import PLACE, Answers
from stimdrive.analysis.prediction.cleaning import plain, straight
from stimdrive.analysis.prediction.contrasts import (
    ACCURACY,
    COMMONEST,
    KL,
    LEMMA,
    NOISE,
    OWN,
    SIMILARITY,
    Comparison,
    Key,
    Sample,
    compare,
)
from stimdrive.analysis.prediction.model_view import ModelView, model_view
from stimdrive.analysis.prediction.tables import Tables
from stimdrive.analysis.prediction.tally import Tally
from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError, located, quoted
from stimdrive.base.progress import progress
from stimdrive.experiments.predictability import context_starts
from stimdrive.experiments.responses import Problem, Responses
from stimdrive.models.meaning import embed
from stimdrive.models.words import WordModel
from stimdrive.stats.links import linked_groups
from stimdrive.stimuli.screening.lexicon import lexicon

Scorer = Callable[[Sequence[str], Ints], dict[str, Floats]]


@dataclass(frozen=True)
class Settings:
    models: Sequence[str]
    embeddings: str
    language: str
    context: int
    permutations: int
    seed: int
    device: str


@dataclass(frozen=True)
class Findings:
    responses: Responses
    modalities: list[str]
    models: dict[str, dict[str, str | None]]
    """Each one's name and revision, by its label in the tables."""
    compared: pd.DataFrame
    """The probes that have a guess in every modality, which `comparison` is over."""
    comparison: Comparison
    smallest_group: int
    """People of one list and modality, or 0 where guesses have no names."""
    tables: dict[str, pd.DataFrame]


def findings(answers: Answers, settings: Settings) -> Findings:
    found = answers.responses
    modalities = sorted(set(found.rows["modality"][found.rows["guess"] != ""]))
    guesses, probes, found = _numbered(answers, modalities)
    tally = Tally.of(guesses["number"].to_numpy(), guesses["person"].to_numpy(), guesses["guess"].tolist())
    people = guesses.drop_duplicates("person").sort_values("person")
    modality_of = people["modality"].map(modalities.index).to_numpy(np.int64)
    counts = tally.counts(modality_of[:, None] == np.arange(len(modalities)))
    sizes = tally.total(counts).astype(np.int64)
    shared = np.flatnonzero(sizes.min(1) > 0)
    if not len(shared):
        raise StimdriveError(
            f"No probe has guesses in both {' and '.join(modalities)}. Analyse each by itself with --where."
        )
    if alone := int(sizes.sum() - sizes[shared].sum()):
        detail = f"{len(probes) - len(shared):,} probes are in the tables, but in no mean or contrast"
        found = replace(found, problems=[*found.problems, Problem("one modality only", detail, alone)])

    true = probes["word"].map(plain).tolist()
    models, views = _views(probes, true, tally, answers.spellings, sizes, settings)
    score = _scorer(
        true, {*tally.words, *(word for view in views.values() for word in view.guesses)}, settings
    )
    scores = score(tally.words, tally.probe_of)
    log_q = {label: tally.renormalised(view.log_p) for label, view in views.items()}
    fixed = {}
    for label, view in views.items():
        for measure, values in score(view.guesses, np.arange(len(true))).items():
            fixed[Key(measure, model=label)] = fixed[Key(COMMONEST + measure, model=label)] = values
        fixed[Key(KL, NOISE, label)] = tally.expected_kl(sizes.min(1), log_q[label])
        fixed[Key(KL, OWN, label)] = view.own_kl

    part, entries = tally.take(shared)
    list_of = _lists(part, people)
    sample = Sample(
        part,
        modalities,
        modality_of,
        list_of,
        {measure: values[entries] for measure, values in scores.items()},
        {label: values[entries] for label, values in log_q.items()},
    )
    rng = np.random.default_rng(settings.seed)
    with progress("Testing", settings.permutations, "permutations") as advance:
        comparison = compare(
            sample,
            {key: values[shared] for key, values in fixed.items()},
            settings.permutations,
            rng,
            advance,
        )

    tables = Tables(probes, modalities, tally, counts, np.random.default_rng(settings.seed))
    at_all = {
        key: pd.Series(own, shared).reindex(probes.index).to_numpy() for key, own in comparison.values.items()
    }
    groups = pd.Series(2 * list_of + modality_of)[part.given.sum(0) > 0].value_counts()
    return Findings(
        found,
        modalities,
        models,
        probes.iloc[shared].assign(guesses=sizes[shared].min(1)),
        comparison,
        int(groups.min()) if found.participants else 0,
        {
            "probes": tables.by_probe(scores, found.rows),
            "models": tables.by_model(views, log_q, at_all | fixed),
            "cloze": tables.by_word(views),
            "commonest": tables.commonest(next(iter(views.values()))),
        },
    )


def _numbered(answers: Answers, modalities: list[str]) -> tuple[pd.DataFrame, pd.DataFrame, Responses]:
    """A row for each guess, with its `person` and its probe's `number` among those that have a guess."""
    found = answers.responses
    rows = found.rows[found.rows["guess"] != ""]
    guesses = rows.iloc[np.repeat(np.arange(len(rows)), rows["count"])].reset_index(drop=True)
    # In a table of counts, each guess is taken for another person's.
    names = np.where(
        guesses["participant"] == "", -1 - guesses.index, pd.factorize(guesses["participant"], sort=True)[0]
    )
    kept, guesses["number"] = np.unique(guesses["probe"], return_inverse=True)
    guesses["person"] = np.unique(names, return_inverse=True)[1]
    problems = [
        Problem("no guesses", f"{_place(answers.probes, probe)} has none left")
        for probe in answers.probes.index.difference(pd.Index(kept))
    ]
    problems += [
        Problem("no guesses", f"the modality {quoted(name)} has only blanks")
        for name in sorted(set(found.rows["modality"]) - set(modalities))
    ]
    probes = answers.probes.iloc[kept].reset_index(names="probe")
    return guesses, probes, replace(found, problems=[*found.problems, *problems])


def _place(probes: pd.DataFrame, at: int) -> str:
    item, position = probes[PLACE].iloc[at]
    return f"item {quoted(item)}" + f", position {position}" * bool(position)


def _lists(tally: Tally, people: pd.DataFrame) -> Ints:
    """People are exchangeable if they had the same list. Those who share no probe had not, whatever the files say."""
    entries, persons = tally.given.nonzero()
    linked = linked_groups(persons, tally.probe_of[entries], len(people))
    return people.groupby([people["list"], linked]).ngroup().to_numpy()


def _views(
    probes: pd.DataFrame,
    true: list[str],
    tally: Tally,
    spellings: Mapping[str, set[str]],
    sizes: Ints,
    settings: Settings,
) -> tuple[dict[str, dict[str, str | None]], dict[str, ModelView]]:
    contexts = []
    for text in probes["context"]:
        words = straight(text).split()
        contexts.append(" ".join(words[context_starts(np.array([len(words)]), settings.context)[0] :]))
    short = [PurePath(name).name or name for name in settings.models]
    models, views = {}, {}
    for name, label in zip(settings.models, short, strict=True):
        label = name if short.count(label) > 1 else label
        model = WordModel(name, device=settings.device)
        models[label] = {"model": model.model.name, "revision": model.model.revision}
        rng = np.random.default_rng(settings.seed)
        with (
            progress(label, len(probes), "probes") as advance,
            located(lambda at: f"At {_place(probes, at)}"),
        ):
            views[label] = model_view(model, contexts, true, tally, spellings, sizes.T, rng, advance)
    return models, views


def _scorer(true: list[str], words: set[str], settings: Settings) -> Scorer:
    """How near words are to the true words of their probes, by each measure. Norms without true words have none."""
    if not all(true):
        return lambda guesses, probes: {}
    vocabulary = sorted({*true, *words} - {""})
    vectors = embed(vocabulary, settings.embeddings, device=settings.device)
    vector_of = dict(zip(vocabulary, vectors, strict=True)) | {"": np.zeros(vectors.shape[1])}

    def lemmas(word: str) -> set[str]:
        return {word, *lexicon().roots.get(word, ())}

    measures: dict[str, Callable[[str, str], float]] = {
        ACCURACY: lambda guess, word: guess == word,
        LEMMA: lambda guess, word: bool(lemmas(guess) & lemmas(word)),
        SIMILARITY: lambda guess, word: 1 if guess == word else float(vector_of[guess] @ vector_of[word]),
    }
    if settings.language != "en":
        del measures[LEMMA]
    return lambda guesses, probes: {
        name: np.array(
            [measure(guess, true[probe]) for guess, probe in zip(guesses, probes, strict=True)], float
        )
        for name, measure in measures.items()
    }
