"""Choosing matched conditions as an integer programme."""

import hashlib
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, linprog, milp
from scipy.sparse import block_diag, csr_array, diags_array, hstack, vstack

from stimdrive.base.arrays import Floats, Ints, Mask

PAIRS = list(combinations(range(3), 2))
# Constraints may be broken at these costs, so that an impossible request shows which one blocks it.
UNMATCHED, UNFILLED = 30.0, 1e5


def standardised_differences(groups: list[Floats]) -> Floats:
    """For each of `PAIRS` and each column, the difference of means over the pooled standard deviation."""
    gaps = np.array([groups[a].mean(0) - groups[b].mean(0) for a, b in PAIRS])
    variances = [group.var(0, ddof=int(len(group) > 1)) for group in groups]
    pooled = np.sqrt([(variances[a] + variances[b]) / 2 for a, b in PAIRS])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.abs(gaps) > 1e-12 * np.abs(np.vstack(groups)).max(0), gaps / pooled, 0)


@dataclass(frozen=True)
class Solution:
    shares: Floats
    """How much of each option is taken: 0 or 1 in an integer solution."""
    unfilled: Floats
    """Places left empty in each condition."""
    excess: Floats
    """For each matched column, by how much the means break their limits."""
    prices: Floats
    """What a unit of each column is worth to each condition, shape (3, n_columns). Zero in an integer solution."""
    regrets: Floats
    """What taking each option would lose. Zero in an integer solution."""


@dataclass(frozen=True)
class Problem:
    """An option is one sentence in one condition. Options are sorted by condition."""

    rows: Ints
    conditions: Ints
    merits: Floats
    fixed: Mask
    count: int
    values: Floats
    """The sentences' matched columns, shape (n_sentences, n_columns)."""
    limits: Floats
    """On the difference of means, for each of `PAIRS` and each column."""
    templates: csr_array
    most_alike: int

    def digest(self) -> bytes:
        """Equal for problems that are the same."""
        whole = hashlib.sha256(
            repr((self.count, self.most_alike, self.values.shape, len(self.rows))).encode()
        )
        own = (self.rows, self.conditions, self.merits, self.fixed, self.values[self.rows], self.limits)
        for array in (*own, self.templates.indptr, self.templates.indices):
            whole.update(array.tobytes())
        return whole.digest()

    def solve(self, *, integer: bool) -> Solution:
        options, columns = len(self.rows), self.values.shape[1]
        member = csr_array((np.ones(options), (self.conditions, np.arange(options))), (3, options))
        signs = np.array([np.eye(3)[a] - np.eye(3)[b] for a, b in PAIRS])
        gaps = csr_array((signs[:, None, self.conditions] * self.values[self.rows].T).reshape(-1, options))
        caps = block_diag([self.templates[self.rows[self.conditions == c]].T for c in range(3)], "csr")
        caps = caps[caps.sum(1) > self.most_alike]
        once = csr_array((np.ones(options), (self.rows, np.arange(options))), (len(self.values), options))
        once = once[once.sum(1) > 1]

        # The variables are the options, the empty places, and each pair's excess in each column.
        slack, sums = 3 * columns, (self.limits * self.count).ravel()
        eased = hstack([csr_array((slack, 3)), -diags_array(np.ones(slack), shape=(slack, slack))])
        plain = vstack([caps, once])
        below = vstack(
            [
                hstack([gaps, eased]),
                hstack([-gaps, eased]),
                hstack([plain, csr_array((plain.shape[0], 3 + slack))]),
            ]
        )
        bounds = np.concatenate([sums, sums, np.full(caps.shape[0], self.most_alike), np.ones(once.shape[0])])
        equal = hstack([member, csr_array(np.eye(3)), csr_array((3, slack))])
        costs = np.concatenate([-self.merits, np.full(3, UNFILLED), np.full(slack, UNMATCHED)])
        lowest = np.pad(self.fixed.astype(float), (0, 3 + slack))
        highest = np.pad(np.ones(options), (0, 3 + slack), constant_values=np.inf)

        prices, regrets = np.zeros((3, columns)), np.zeros(options)
        if integer:
            constraints = [
                LinearConstraint(below, ub=bounds),
                LinearConstraint(equal, self.count, self.count),
            ]
            # A limit on nodes, not on time, so that a slow machine chooses the same sentences.
            result = milp(
                costs,
                constraints=constraints,
                integrality=np.arange(len(costs)) < options + 3,
                bounds=Bounds(lowest, highest),
                options={"mip_rel_gap": 1e-3, "node_limit": 200},
            )
            result.x[:options] = result.x[:options].round()
        else:
            ends = np.column_stack([lowest, highest])
            result = linprog(costs, below, bounds, equal, np.full(3, self.count), ends, method="highs-ds")
            upper, lower = result.ineqlin.marginals[: 2 * slack].reshape(2, 3, columns)
            prices, regrets = signs.T @ (upper - lower), result.lower.marginals[:options]
        shares, unfilled, excess = np.split(result.x, [options, options + 3])
        return Solution(shares, unfilled, excess.reshape(3, columns).max(0) / self.count, prices, regrets)
