"""The linear mixed model: crossed random effects, correlated slopes, and Satterthwaite's t tests.

R's `lmer(y ~ condition + (1 + condition | participant) + (1 | item))`, tested by lmerTest, is

    x = np.column_stack([np.ones(len(y)), condition])
    fit = fit_mixed(y, x, [RandomEffect("participant", participants, x), RandomEffect("item", items)])
    fit.contrast([0, 1])
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.stats.mixed_checks import check_factors, check_fixed, check_rows
from stimdrive.stats.mixed_likelihood import Factor, Likelihood, Profile

FEWEST_ITEMS = 3  # That a condition needs to be tested.
# Beyond this many conditions, a full covariance matrix has more parameters than a study has participants.
MOST_SLOPES = 4
SINGULAR_SD = 1e-4  # In residual standard deviations, as in lme4's isSingular.
MAX_SD = 1e4  # In the same unit. Beyond it, rounding in the cross-products hides the residual.
DEVIANCE_TOLERANCE = 1e-4  # A fit has converged when a Newton step would gain less.
FLAT_CURVATURE = 1e-4  # Smaller eigenvalues of the deviance's Hessian count as zero.
START_SD = 0.5
MAX_SEARCHES = 4

NO_RESIDUAL = "The model explains the responses exactly, so there is no noise to test its effects against."


@dataclass(frozen=True)
class RandomEffect:
    """Effects that vary between the levels of a grouping factor, with a full covariance matrix.

    `codes` (n_rows,) labels each row's level, by number or by name. `design` (n_rows, width) holds what
    varies: a column of ones for the intercept, and one for each slope. The default is an intercept alone.
    For uncorrelated slopes, give the same codes again under another name.
    """

    name: str
    codes: ArrayLike
    design: ArrayLike | None = None


@dataclass(frozen=True)
class Estimate:
    """A contrast of the fixed effects, with its two-sided t test and its confidence interval."""

    value: float
    se: float
    df: float
    t: float
    p: float
    low: float
    high: float


@dataclass(frozen=True)
class MixedFit:
    """A fitted model, in the units of the responses and the predictors.

    `singular` means that some combination of a factor's effects has no variance, as when a variance is 0
    or a correlation is ±1. It is lme4's isSingular, except that it does not depend on the slopes' units.
    """

    coefficients: Floats  # (n_fixed,)
    covariance: Floats  # Of the coefficients, (n_fixed, n_fixed).
    random_covariances: Mapping[str, Floats]  # By the random effect's name, (width, width).
    residual_variance: float
    log_likelihood: float  # With `reml`, the restricted one: lme4's REML criterion is -2 times this.
    reml: bool
    singular: bool
    converged: bool
    _residual_df: int = field(repr=False)
    # How `covariance` moves with one standard error of each independent combination of the variance
    # parameters, shape (n_combinations, n_fixed, n_fixed).
    _covariance_shifts: Floats = field(repr=False)

    def contrast(self, weights: ArrayLike, *, confidence: float = 0.95) -> Estimate:
        """Test `weights @ coefficients` against zero. `weights` has shape (n_fixed,)."""
        vector = np.asarray(weights, dtype=float)
        if vector.shape != self.coefficients.shape or not np.isfinite(vector).all() or not vector.any():
            raise StimdriveError(f"A contrast needs {len(self.coefficients)} finite weights, not all zero.")
        if not 0 < confidence < 1:
            raise StimdriveError(f"confidence must lie between 0 and 1, but is {confidence}.")
        value = float(vector @ self.coefficients)
        variance = vector @ self.covariance @ vector
        # Satterthwaite: an estimated variance with df degrees of freedom has a relative variance of 2 / df.
        relative_shifts = vector @ self._covariance_shifts @ vector / variance
        df = float(2 / (2 / self._residual_df + relative_shifts @ relative_shifts))
        se = float(np.sqrt(variance))
        p = float(2 * special.stdtr(df, -abs(value / se)))
        margin = float(se * special.stdtrit(df, (1 + confidence) / 2))
        return Estimate(value, se, df, value / se, p, value - margin, value + margin)


def fit_mixed(
    y: ArrayLike,
    x: ArrayLike,
    effects: Sequence[RandomEffect],
    *,
    reml: bool = True,
    names: Sequence[str] | None = None,
) -> MixedFit:
    """Fit responses `y` (n_rows,) by fixed effects `x` (n_rows, n_fixed) and random `effects`.

    `x` must hold its own intercept, and `names` labels its columns in error messages. To compare the
    likelihoods of models that differ in their fixed effects, pass `reml=False`.
    """
    y, x = np.asarray(y, dtype=float), np.asarray(x, dtype=float)
    if y.ndim != 1:
        raise StimdriveError(f"The shape of the responses is {y.shape}, but must be (n_rows,).")
    check_rows(y[:, None], len(y), "the responses")
    check_rows(x, len(y), "the fixed effects")
    check_fixed(x, names)
    factors = _factors(effects, len(y))
    basis, to_x = _orthonormal(x)
    check_factors(list(factors), list(factors.values()), basis)

    # The search sees orthogonal columns and the least-squares residual. The model is the same, but units
    # and offsets then cost neither precision nor iterations.
    least_squares = basis.T @ y
    residual = y - basis @ least_squares
    if np.linalg.norm(residual) <= 1e-12 * np.linalg.norm(y):
        raise StimdriveError(NO_RESIDUAL)
    standardised, to_design = [], {}
    for name in sorted(factors, key=lambda name: -factors[name].n_effects):
        design, to_design[name] = _orthonormal(factors[name].design, norm=np.sqrt(len(y)))
        standardised.append(Factor(factors[name].codes, design))
    search = _Search(Likelihood(residual, basis, standardised, reml=reml), standardised)
    optimum = search.run()

    best = optimum.profile
    roots = dict(zip(to_design, optimum.roots, strict=True))
    in_design_units = {name: to_design[name] @ roots[name] for name in factors}
    return MixedFit(
        coefficients=to_x @ (least_squares + best.coefficients),
        covariance=to_x @ best.covariance @ to_x.T,
        random_covariances={
            name: best.residual_variance * root @ root.T for name, root in in_design_units.items()
        },
        residual_variance=best.residual_variance,
        # The restricted likelihood, unlike the full one, depends on the scale of the fixed effects.
        log_likelihood=float(-best.deviance / 2 + reml * np.linalg.slogdet(to_x).logabsdet),
        reml=reml,
        singular=any(np.linalg.svdvals(root)[-1] < SINGULAR_SD for root in optimum.roots),
        converged=optimum.converged,
        _residual_df=search.likelihood.residual_df,
        _covariance_shifts=to_x @ optimum.covariance_shifts @ to_x.T,
    )


def _factors(effects: Sequence[RandomEffect], n_rows: int) -> dict[str, Factor]:
    names = [effect.name for effect in effects]
    if not names:
        raise StimdriveError("A mixed model needs at least one random effect.")
    if len(set(names)) < len(names):
        raise StimdriveError(f"Each random effect needs its own name, but they are {listed(names)}.")
    factors = {}
    for effect in effects:
        labels, name = np.asarray(effect.codes), quoted(effect.name)
        if labels.shape != (n_rows,):
            raise StimdriveError(f"The codes of {name} have shape {labels.shape}, but must be ({n_rows},).")
        if n_missing := int(((labels != labels) | (labels == np.array(None))).sum()):
            raise StimdriveError(f"{n_missing} of {n_rows} rows have no {name}.")
        design = np.ones((n_rows, 1)) if effect.design is None else np.asarray(effect.design, dtype=float)
        check_rows(design, n_rows, f"the design of {name}")
        sortable = labels.astype(str) if labels.dtype == object else labels
        factors[effect.name] = Factor(np.unique(sortable, return_inverse=True)[1], design)
    return factors


def _orthonormal(matrix: Floats, *, norm: float = 1.0) -> tuple[Floats, Floats]:
    """Orthogonal columns of length `norm`, and the transform for which they equal `matrix @ transform`."""
    q, r = np.linalg.qr(matrix)
    return q * norm, np.linalg.inv(r) * norm


@dataclass(frozen=True)
class _Optimum:
    roots: list[Floats]
    profile: Profile
    covariance_shifts: Floats
    converged: bool


class _Search:
    """Minimises the deviance over the lower triangles of the roots.

    A parameter is the arcsinh of an entry: linear near zero, and logarithmic for large variances. There are
    no bounds, because negating a column of a root leaves the covariance as it was.
    """

    def __init__(self, likelihood: Likelihood, factors: Sequence[Factor]) -> None:
        self.likelihood = likelihood
        self._triangles = [np.tri(factor.width, dtype=bool) for factor in factors]

    def run(self) -> _Optimum:
        start = self._pack([START_SD * np.eye(len(triangle)) for triangle in self._triangles])
        for _ in range(MAX_SEARCHES):
            point = optimize.minimize(self._objective, start, jac=True, method="BFGS").x
            if np.abs(point).max() > np.arcsinh(MAX_SD):
                raise StimdriveError(NO_RESIDUAL)
            profile, gradient = self._evaluate(point)
            hessian, covariance_slopes = self._derivatives(point)
            curvatures, axes = np.linalg.eigh(hessian)
            # Zero variance always has a zero gradient, so the search can stop there on a saddle.
            saddle = curvatures[0] < -FLAT_CURVATURE
            gain = np.sum((gradient @ axes) ** 2 / np.maximum(curvatures, FLAT_CURVATURE)) / 2
            converged = bool(not saddle and gain < DEVIANCE_TOLERANCE)
            if converged:
                break
            start = point + 0.1 * axes[:, 0] * saddle
        # The parameters' covariance is twice the inverse Hessian. Like lmerTest, leave out flat directions.
        curved = curvatures > FLAT_CURVATURE
        errors = axes[:, curved] * np.sqrt(2 / curvatures[curved])
        shifts = np.tensordot(errors.T, covariance_slopes, axes=1)
        return _Optimum(self._roots(point), profile, shifts, converged)

    def _pack(self, matrices: Sequence[Floats]) -> Floats:
        return np.concatenate([each[lower] for each, lower in zip(matrices, self._triangles, strict=True)])

    def _roots(self, point: Floats) -> list[Floats]:
        roots: list[Floats] = []
        entries = np.sinh(point)
        for lower in self._triangles:
            root = np.zeros(lower.shape)
            root[lower], entries = np.split(entries, [lower.sum()])
            roots.append(root)
        return roots

    def _evaluate(self, point: Floats) -> tuple[Profile, Floats]:
        profile = self.likelihood.profile(self._roots(point))
        return profile, self._pack(profile.gradients) * np.cosh(point)

    def _objective(self, point: Floats) -> tuple[float, Floats]:
        # Past the largest variance that can be computed, a parabola turns the search back.
        inside = np.clip(point, -np.arcsinh(MAX_SD), np.arcsinh(MAX_SD))
        try:
            profile, gradient = self._evaluate(inside)
        except np.linalg.LinAlgError:
            return 1e12, np.zeros_like(point)
        excess = point - inside
        pull = self.likelihood.residual_df * excess
        return profile.deviance + float((gradient + pull) @ excess), gradient + 2 * pull

    def _derivatives(self, point: Floats, step: float = 1e-4) -> tuple[Floats, Floats]:
        """The Hessian, and each parameter's effect on the fixed effects' covariance: central differences."""
        hessian, covariance_slopes = [], []
        for offset in step * np.eye(len(point)):
            above, gradient_above = self._evaluate(point + offset)
            below, gradient_below = self._evaluate(point - offset)
            hessian.append((gradient_above - gradient_below) / (2 * step))
            covariance_slopes.append((above.covariance - below.covariance) / (2 * step))
        return (np.array(hessian) + np.array(hessian).T) / 2, np.array(covariance_slopes)
