"""Choosing varied, matched conditions from a shortlist, and vetting only what comes close to being chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from stimdrive.base.arrays import Floats, Ints, Mask
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.base.progress import Advance
from stimdrive.base.summary import counted
from stimdrive.drive.matching import Problem, Solution, standardised_differences
from stimdrive.drive.objective import CONDITIONS
from stimdrive.drive.shortlist import MERITS, Shortlist
from stimdrive.drive.variety import Variety, representatives

# Mean squares, in standard units, may differ by this much where that is cheap, so that spreads are alike too.
SPREAD_LIMIT, SPREAD_WEIGHT = 0.3, 0.01


class Blocked(StimdriveError):
    """No set on this shortlist meets the request."""


@dataclass(frozen=True)
class Request:
    per_condition: int
    match: dict[str, tuple[float, float]]
    """Each matched property's mean and standard deviation among the candidates."""
    tolerance: float
    """Standardised differences stay under this."""

    def standardise(self, name: str, values: Floats) -> Floats:
        mean, sd = self.match[name]
        return (values - mean) / (sd or 1)


class Selection:
    """`kept` lists, for each condition, rows that must stay."""

    def __init__(
        self, shortlist: Shortlist, request: Request, variety: Variety | None, kept: Sequence[Ints] = ()
    ) -> None:
        self.shortlist, self.request, self.variety, self.kept = shortlist, request, variety, kept
        self.names = list(request.match)
        self.prices: Floats = np.zeros((3, 2 * len(self.names)))
        """For the standardised properties, and then for their squares."""
        self._limits = np.full((3, len(self.names)), 0.85 * request.tolerance)
        self._wording: tuple[csr_array, csr_array] | None = None
        self._solved: dict[bytes, Solution] = {}

    def bonus(self, name: str, values: Floats) -> Floats:
        """What matching adds to the merit of sentences with these values, shape (n_sentences, 3)."""
        z, at = self.request.standardise(name, values)[:, None], self.names.index(name)
        return z * self.prices[:, at] + SPREAD_WEIGHT * z**2 * self.prices[:, len(self.names) + at]

    def worth(self) -> Floats:
        """Merit with the bonus, shape (n_rows, 3)."""
        bonuses = (self.bonus(name, self.shortlist.columns([name])[:, 0]) for name in self.names)
        return np.asarray(sum(bonuses, self.shortlist.columns(MERITS)))

    def update_prices(self) -> None:
        self.prices = self._problem().solve(integer=False).prices

    def choose(self, advance: Advance = lambda done: None) -> list[Ints]:
        """Rows for each condition, the best first."""
        self.update_prices()
        for _ in range(12):
            problem, solution = self._vetted(advance)
            chosen = [problem.rows[(problem.conditions == c) & (solution.shares > 0.5)] for c in range(3)]
            values = self.shortlist.columns(self.names)
            differences = np.abs(standardised_differences([values[rows] for rows in chosen]))
            if not (loose := differences >= self.request.tolerance).any():
                merits = self.shortlist.columns(MERITS)
                return [rows[np.argsort(-merits[rows, c], kind="stable")] for c, rows in enumerate(chosen)]
            self._refuse_excess(solution)
            # The limits are in the candidates' standard deviation, and the chosen sentences may have a smaller one.
            self._limits[loose] *= 0.9 * self.request.tolerance / differences[loose]
        raise self._unmatched(int(differences.max(0).argmax()))

    def without_matching(self) -> list[Ints]:
        """The drive and suppress rows that variety alone would take, vetted or not."""
        free = Selection(self.shortlist, replace(self.request, match={}), self.variety)
        free._wording = self._wording
        problem = free._problem()
        shares = problem.solve(integer=False).shares
        return [problem.rows[(problem.conditions == c) & (shares > 0.5)] for c in range(2)]

    def _vetted(self, advance: Advance) -> tuple[Problem, Solution]:
        """Solve, check whatever was taken on trust, and solve again, until nothing is."""
        shortlist, by_meaning = self.shortlist, self.variety is not None and self.variety.rule.meaning < 1
        while True:
            problem = self._problem()
            solution = problem.solve(integer=False)
            self._refuse_unfilled(problem, solution)
            self.prices, taken = solution.prices, solution.shares > 1e-6
            if (solution.excess[: len(self.names)] > self.request.tolerance).any():
                self._refuse_excess(solution)
            # A few runners-up are checked along, which spares many small rounds.
            unsure = (taken & ~shortlist.table["vetted"].to_numpy()[problem.rows]).sum()
            close = np.argsort(np.where(taken, np.inf, solution.regrets), kind="stable")[: 12 + unsure // 10]
            rows = np.unique(np.concatenate([problem.rows[taken], problem.rows[close]]))
            if not unsure and (
                not by_meaning or set(problem.rows[taken].tolist()) <= shortlist.meanings.keys()
            ):
                solution = self._rounded(problem)
                self._refuse_unfilled(problem, solution)
                rows = problem.rows[solution.shares > 0.5]
            before = shortlist.table["vetted"].sum()
            if not ((by_meaning and shortlist.embed(rows)) or shortlist.vet(rows)):
                return problem, solution
            advance(int(shortlist.table["vetted"].sum() - before))

    def _rounded(self, problem: Problem) -> Solution:
        """An integer solution. It is sought near the relaxed one first, among rows that need no more checks."""
        known = self.shortlist.table["vetted"].to_numpy()[problem.rows]
        options = {name: getattr(problem, name)[known] for name in ("rows", "conditions", "merits", "fixed")}
        near = self._integer(replace(problem, **options))
        if near.unfilled.max() > 0.5 or near.excess[: len(self.names)].max(initial=0) > 1e-6:
            return self._integer(problem)
        shares = np.zeros(len(known))
        shares[known] = near.shares
        return replace(near, shares=shares)

    def _integer(self, problem: Problem) -> Solution:
        """A round of checks that rejects nothing leaves the problem as it was, and a hard one takes seconds."""
        if (key := problem.digest()) not in self._solved:
            self._solved[key] = problem.solve(integer=True)
        return self._solved[key]

    def _problem(self) -> Problem:
        shortlist, size = self.shortlist, len(self.shortlist)
        merits, fixed = shortlist.columns(MERITS), np.zeros((size, 3), bool)
        for condition, rows in enumerate(self.kept):
            fixed[rows, condition] = True
        allowed = ~np.isnan(merits) & shortlist.alive[:, None] & ~fixed.any(1, keepdims=True) | fixed
        templates, most_alike = csr_array((size, 0)), size
        if self.variety:
            if self._wording is None or self._wording[0].shape[0] != size:
                sentences = shortlist.sentences()
                self._wording = self.variety.alike_in_wording(sentences), self.variety.templates(sentences)
            (alike, templates), most_alike = (
                self._wording,
                self.variety.most_alike(self.request.per_condition),
            )
            if shortlist.meanings:
                rows, vectors = (
                    np.array(list(shortlist.meanings)),
                    np.array(list(shortlist.meanings.values())),
                )
                alike = alike + self.variety.alike_in_meaning(rows, vectors, size)
            allowed &= representatives(self._precedence(allowed, fixed), alike)[:, None] | fixed

        z = np.zeros((size, len(self.names)))
        for at, name in enumerate(self.names):
            z[:, at] = self.request.standardise(name, shortlist.columns([name])[:, 0])
        limits = np.hstack([self._limits, np.full(self._limits.shape, SPREAD_WEIGHT * SPREAD_LIMIT)])
        conditions, rows = np.nonzero(allowed.T)
        return Problem(
            rows=rows,
            conditions=conditions,
            merits=merits[rows, conditions],
            fixed=fixed[rows, conditions],
            count=self.request.per_condition,
            values=np.hstack([z, SPREAD_WEIGHT * z**2]),
            limits=limits,
            templates=templates,
            most_alike=most_alike,
        )

    def _precedence(self, allowed: Mask, fixed: Mask) -> Ints:
        """Who stays, among sentences that are alike: the kept, then the vetted, then the best placed."""
        ranks = np.argsort(np.argsort(np.where(allowed, -self.worth(), np.inf), 0, kind="stable"), 0).astype(
            float
        )
        # A baseline sentence is easy to replace.
        ranks[:, 2] += 2 * self.request.per_condition
        rank = np.where(allowed, ranks, np.inf).min(1)
        order = np.lexsort((rank, ~self.shortlist.table["vetted"].to_numpy(), ~fixed.any(1)))
        return np.asarray(order[np.isfinite(rank[order])])

    def _refuse_unfilled(self, problem: Problem, solution: Solution) -> None:
        if solution.unfilled.max() < 1e-6:
            return
        table, count = self.shortlist.table, self.request.per_condition
        losses = {str(reason): int(n) for reason, n in table["rejected"].value_counts().items() if reason}
        losses["too like another"] = int(self.shortlist.alive.sum()) - len(np.unique(problem.rows))
        cause = f"Of {len(table):,} shortlisted, these fell out: {counted(losses) or 'none'}."
        if self.variety:
            cause += f" At most {problem.most_alike} in a condition may share an opening, an ending or a topic word."
        raise Blocked(
            f"Variety and the guard leave too few sentences for {count:,} in "
            f"{CONDITIONS[int(solution.unfilled.argmax())]}.\n{cause}\n"
            "Ask for fewer with --per-condition, give a larger corpus, or change [variety] or [guard] with --rules."
        )

    def _refuse_excess(self, solution: Solution) -> None:
        if (excess := solution.excess[: len(self.names)]).max(initial=0) > 1e-6:
            raise self._unmatched(int(excess.argmax()))

    def _unmatched(self, at: int) -> Blocked:
        return Blocked(
            f"The conditions cannot be matched on {quoted(self.names[at])} to within {self.request.tolerance:g} "
            f"standard deviations, with {self.request.per_condition:,} in each.\n"
            "Give a larger corpus, raise --tolerance, or do not match on it (--no-match drops a default)."
        )
