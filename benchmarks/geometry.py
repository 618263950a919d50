"""`geometry rsa` against rsatoolbox, on 5,000 stimuli in 13 layers of 768 units: python benchmarks/geometry.py

Each side is a process of its own that starts from the same .npy file, and gives the Pearson correlation between the
correlation distances of every two layers. Ours also writes its tables and report.

`python benchmarks/geometry.py validity` gives the error of planted exponents, and the level of the tests on noise.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import command

STIMULI, LAYERS, UNITS = 5000, 13, 768


def layers(path: Path) -> None:
    """Each adds to the one before it, with a large mean and a power-law spectrum, as in a language model."""
    rng, scales = np.random.default_rng(0), np.arange(1, UNITS + 1) ** -0.5
    values = np.lib.format.open_memmap(path, "w+", np.float32, (LAYERS, STIMULI, UNITS))
    state = rng.normal(0, 0.3, UNITS)
    for layer in values:
        layer[:] = state = state + rng.normal(size=(STIMULI, UNITS)) * scales / 2
    values.flush()


def toolbox(values: np.ndarray) -> np.ndarray:
    import rsatoolbox

    rdms = rsatoolbox.rdm.calc_rdm([rsatoolbox.data.Dataset(one) for one in values], "correlation")
    return rsatoolbox.rdm.compare(rdms, rdms, "corr")


def peer(path: str) -> None:
    toolbox(np.load(path))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)


def speed() -> None:
    with tempfile.TemporaryDirectory() as folder:
        layers(path := Path(folder) / "layers.npy")
        summary, ours, memory = command("geometry", "rsa", path, "--out", Path(folder) / "out")
        print(
            f"| | Seconds | Peak GB |\n|---|---|---|\n| stimdrive | {ours:.1f} | {memory:.2f} |", flush=True
        )
        started = time.perf_counter()
        memory = float(subprocess.check_output([sys.executable, __file__, "peer", path]))
        theirs = time.perf_counter() - started
        print(
            f"| rsatoolbox | {theirs:.1f} | {memory:.2f} |\n\n{theirs / ours:.1f} times as fast", flush=True
        )
        # rsatoolbox is timed in float32, its fastest, but sums so many pairs accurately only in float64.
        exact = toolbox(np.load(path)[[0, 6]].astype(float))[0, 1]
    print(
        f"Layer 0 against layer 6 is within {abs(summary['similarity'][0][6] - exact):.0e} of its float64 value"
    )


def validity() -> None:
    from scipy.signal import lfilter

    from stimdrive.analysis.geometry.distances import Method, drift, geometry_of
    from stimdrive.analysis.geometry.pairs import Pairs
    from stimdrive.analysis.geometry.power_law import fit_power_law, usual_ranks
    from stimdrive.analysis.geometry.rsa import MOST_DRIFT
    from stimdrive.analysis.geometry.similarity import Reference, p_values, similarities
    from stimdrive.analysis.geometry.spectra import Moments, blocks_of

    rng, alphas = np.random.default_rng(0), (0.5, 1, 2)
    print(
        "| Stimuli × units | "
        + " | ".join(f"α = {alpha}" for alpha in alphas)
        + " | Covered |\n"
        + "|---" * 5
        + "|"
    )
    for n, width, count in [
        (500, 50, 40),
        (1000, 200, 20),
        (800, 400, 8),
        (2000, 768, 4),
        (5000, 500, 4),
        (500, 3000, 4),
    ]:
        cells, covered = [], []
        for alpha in alphas:
            laws = []
            for _ in range(count):
                moments = Moments(blocks_of(n, rng), width)
                moments.add(rng.normal(size=(n, width)) * np.arange(1, width + 1) ** (-alpha / 2))
                laws.append(fit_power_law(spectrum := moments.spectrum(), usual_ranks([spectrum])))
            cells.append(
                "{:.3f} ({:.3f})".format(*np.mean([(law.alpha, law.uncorrected) for law in laws], 0))
            )
            covered += [law.low < alpha < law.high for law in laws]
        print(f"| {n:,} × {width:,} | {' | '.join(cells)} | {sum(covered)} of {len(covered)} |", flush=True)

    print("\n| Noise | Test | No p | p ≤ 0.05 |\n|---|---|---|---|")
    shuffled, rotated = Pairs.independent(200), Pairs.series([200], 10)
    method = Method("correlation", "pearson")
    for rho, fast, pairs, count in [
        (0, 0, shuffled, 400),
        (0.8, 0, shuffled, 50),
        (0.8, 0, rotated, 400),
        (0.95, 0, rotated, 400),
        (1, 0, rotated, 400),
        (1, 20, rotated, 400),
    ]:
        found = withheld = 0
        for _ in range(count):
            noise = lfilter([1], [1, -rho], rng.normal(size=(2, 300, 20)), axis=1)[:, 100:]
            noise += rng.normal(0, fast, noise.shape)
            if pairs is rotated and min(drift(one, pairs, method) for one in noise) > MOST_DRIFT:
                withheld += 1
                continue
            both = [geometry_of(one, pairs, method) for one in noise]
            null = Reference(both[:1], pairs).null(both[1:], 99, rng)
            found += p_values(similarities(both)[0, 1:], null)[0][0] <= 0.05
        test = "`--gap 10`" if pairs is rotated else "without `--gap`"
        name = f"autocorrelation {rho}" + f", under white noise of SD {fast}" * bool(fast)
        print(f"| {name} | {test} | {withheld} | {found} of {count} |", flush=True)


if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or ["speed"]
    {"speed": speed, "peer": peer, "validity": validity}[name](*arguments)
