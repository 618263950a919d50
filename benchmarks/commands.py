"""Time every command and its Python function on a small input, a usual one and ten times that.

    python benchmarks/commands.py                          everything
    python benchmarks/commands.py make fit --size small    the cases whose names start so, at that size
    python benchmarks/commands.py --resume                 only what has no result yet
    python benchmarks/commands.py --table                  nothing: print the results so far

Each case runs once at each size, in a new process with an empty feature cache. The function's time is its call within
that process, less the imports that it makes, which a Python session pays only once. Run `--size small` once first, so
that models are downloaded and Python and numba have compiled what they keep.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import command_inputs as inputs
from common import CACHE, measured

WORK = CACHE / "commands"
RESULTS = WORK / "results.jsonl"
SIZES = ("small", "usual", "large")


@dataclass(frozen=True)
class Case:
    name: str
    function: str
    """In `stimdrive`."""
    line: str
    """The command, with {n} for the size and {model} for a small language model. It runs in a folder of its own."""
    unit: str
    small: int
    usual: int
    prepare: Callable[[Path, int], object] | None = None
    """Writes the inputs into that folder."""
    after: str | None = None
    """The case whose folder this one reads, as ../NAME with underscores."""
    model: str = ""
    """For the table."""

    def size(self, name):
        return dict(zip(SIZES, (self.small, self.usual, 10 * self.usual), strict=True))[name]

    def folder(self, size):
        return WORK / size / re.sub(r"\W+", "_", self.name)


SMALL_MODEL = Path(inputs.MODEL).name
# fmt: off
CASES = [
    Case("fit", "fit", "fit responses.csv --model {model} --out out",
         "sentences of 10 people", 40, 100, inputs.measurements, model=SMALL_MODEL),
    Case("fit study", "fit_study", "fit study.toml --out out",
         "words; 2 people, 1,000 voxels", 900, 1000, inputs.fmri_study, model=SMALL_MODEL),
    Case("score", "score", "score corpus.txt --out out.csv",
         "sentences", 20, 500, inputs.corpus, model="gpt2"),
    Case("design", "design", "design corpus.txt --words 4-10 --per-condition 10 --tolerance 0.2 --out out",
         "sentences", 150, 400, inputs.corpus, model="gpt2"),
    Case("review", "review", "review out --item drive-001",
         "sentences", 150, 400, inputs.copy_of("design"), after="design", model="gpt2"),
    Case("surprisal", "surprisal", "surprisal corpus.txt --model {model} --out out.csv",
         "sentences", 10, 150, inputs.corpus, model=SMALL_MODEL),
    Case("speech", "speech", "speech story.txt --out out.wav",
         "words", 8, 20, inputs.prose, model="Piper"),
    Case("align", "align", "align ../speech/out.wav ../speech/story.txt --out out.csv",
         "words", 8, 20, after="speech", model="wav2vec2"),
    Case("make fmri", "make_fmri", "make fmri items.csv --participants 10 --jitter 2 --out out",
         "sentences for 10 people", 30, 300, inputs.items),
    Case("make localizer", "make_localizer", "make localizer --participants {n} --out out",
         "participants", 2, 20),
    Case("make reading", "make_reading", "make reading items.csv --participants {n} --out out",
         "participants, 24 items", 4, 40, inputs.reading_items),
    Case("make prediction", "make_prediction",
         "make prediction story.csv --no-audio --model {model} --context 30 --lists 2 --participants 40 --out out",
         "words", 150, 250, inputs.story, model=SMALL_MODEL),
    Case("run --simulate, fmri", "run", "run out --simulate",
         "sentences for 10 people", 30, 300, inputs.copy_of("make_fmri"), after="make fmri"),
    Case("run --simulate, prediction", "run", "run out --simulate --model {model}",
         "words, 40 people", 150, 250, inputs.copy_of("make_prediction"), after="make prediction", model=SMALL_MODEL),
    Case("export", "export", "export out --to jatos --out out.jzip",
         "participants, 24 items", 4, 40, inputs.copy_of("make_reading"), after="make reading"),
    Case("simulate-scans", "simulate_scans", "simulate-scans fmri localizer --out out",
         "participants, 5 runs each", 1, 2, inputs.played),
    Case("responses", "responses",
         "responses ../simulate_scans/out --events ../simulate_scans/fmri --events ../simulate_scans/localizer"
         " --parcels ../simulate_scans/out/parcels.nii.gz --out out.csv",
         "participants, 5 runs of 2,016 voxels", 1, 2, after="simulate-scans"),
    Case("analyze control", "analyze_control", "analyze control responses.csv --out out",
         "sentences of 10 people", 30, 750, inputs.measurements),
    Case("analyze reading", "analyze_reading", "analyze reading times.csv --no-surprisal --out out",
         "participants, 24 items", 8, 40, inputs.reading_times),
    Case("analyze prediction", "analyze_prediction",
         "analyze prediction ../run_simulate_prediction/out --model {model} --context 30 --out out",
         "words, 40 people", 150, 250, after="run --simulate, prediction", model=SMALL_MODEL),
    Case("analyze substitution", "analyze_substitution", "analyze substitution ../fit_study/out guesses.csv --out out",
         "probes", 8, 12, inputs.guesses, after="fit study", model=SMALL_MODEL),
    Case("analyze lags", "analyze_lags", "analyze lags study.toml --components 8 --out out",
         "words; 2 people, 30 electrodes", 450, 510, inputs.ecog_study, model=SMALL_MODEL),
    Case("compare", "compare", "compare {model} --untrained 1 --benchmark responses.csv --out out",
         "sentences of 10 people; with an untrained twin", 50, 100, inputs.measurements, model=SMALL_MODEL),
    Case("geometry rsa", "geometry_rsa", "geometry rsa a.npy b.npy --out out",
         "stimuli, 2 arrays of 500 units", 40, 150, inputs.arrays),
    Case("geometry stability", "geometry_stability",
         "geometry stability {model} --stimuli corpus.txt --context 2 --out out",
         "sentences", 12, 25, inputs.corpus, model=SMALL_MODEL),
    Case("geometry spectrum", "geometry_spectrum", "geometry spectrum a.npy --out out",
         "stimuli, 500 units", 100, 1000, inputs.arrays),
]
# fmt: on

# The best other program for each job that has one, and the page where the two are timed side by side.
PEERS = {
    "fit study": "[himalaya](ridge.md#measured)",
    "score": "[OpenVINO](#scoring)",
    "design": "[OpenVINO](#design)",
    "surprisal": "[minicons](word-probabilities.md#agreement-and-speed)",
    "responses": "[nilearn](single-trials.md#speed)",
    "analyze control": "[lme4](#mixed-models)",
    "analyze reading": "[lme4](#mixed-models)",
    "analyze prediction": "[minicons](word-probabilities.md#agreement-and-speed)",
    "compare": "[scikit-learn](benchmarks.md#measured)",
    "geometry rsa": "[rsatoolbox](geometry.md#checks)",
}

# The command line, with its function timed. `-X importtime` writes each import's own time between the two marks.
_TIMED = """import importlib.util, os, sys, time
name, sys.argv = sys.argv[1], ["stimdrive", *sys.argv[2:]]
from stimdrive.__main__ import program

class Finder:
    def find_spec(self, wanted, path, target=None):
        if wanted != "stimdrive.workflows." + name:
            return None
        spec = importlib.machinery.PathFinder.find_spec(wanted, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), setattr(module, name, timed(getattr(module, name))))
        return spec

def timed(function):
    def call(*arguments, **options):
        os.write(2, b"\\nCALLED\\n")
        started = time.perf_counter()
        result = function(*arguments, **options)
        os.write(2, b"\\nRETURNED %f\\n" % (time.perf_counter() - started))
        return result
    return call

sys.meta_path.insert(0, Finder())
program()
"""


def measure(case, size):
    """Run a case, and add its result to the file."""
    for earlier in CASES:
        if earlier.name == case.after and not (earlier.folder(size) / f"done-{earlier.size(size)}").exists():
            measure(earlier, size)
    folder, n = case.folder(size), case.size(size)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if case.prepare:
        case.prepare(folder, n)
    arguments = [
        "-X",
        "importtime",
        "-c",
        _TIMED,
        case.function,
        *shlex.split(case.line.format(n=n, model=inputs.MODEL)),
    ]
    before, environment = os.times(), os.environ | {"STIMDRIVE_CACHE": str(folder / "cache")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # Imports would take three times as long as a user's.
    with (folder / "stderr.txt").open("w") as errors:
        try:
            _, seconds, gigabytes = measured(*arguments, cwd=folder, env=environment, stderr=errors)
        except subprocess.CalledProcessError:
            raise RuntimeError(f"{case.name}, {size}, failed: see {errors.name}") from None
    after, log = os.times(), (folder / "stderr.txt").read_text(errors="replace")
    during, call = re.search(r"^CALLED$(.*)^RETURNED (\S+)$", log, re.DOTALL | re.MULTILINE).groups()
    imports = sum(map(int, re.findall(r"^import time: +(\d+)", during, re.MULTILINE))) / 1e6
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    result = {
        "case": case.name,
        "size": size,
        "n": n,
        "command_s": seconds,
        "function_s": float(call) - imports,
    }
    with RESULTS.open("a") as file:
        print(json.dumps(result | {"cpu_s": cpu, "peak_gb": gigabytes}), file=file)
    (folder / f"done-{n}").touch()
    print(f"{case.name}, {size}: {seconds:.1f} s, {cpu:.1f} s of CPU, {gigabytes:.2f} GB", file=sys.stderr)


def results():
    """The latest of each case, by its name, size and n."""
    rows = map(json.loads, RESULTS.read_text().splitlines()) if RESULTS.exists() else []
    return {(row["case"], row["size"], row["n"]): row for row in rows}


def table(cases):
    found = results()
    lines = [
        "| Command | Input: small / usual / large | Model | Command (s) | Function (s) | Memory (GB) | Best peer |",
        "|---|---|---|---|---|---|---|",
    ]
    for case in cases:
        rows = [found.get((case.name, size, case.size(size))) for size in SIZES]
        cells = [
            " / ".join(format(row[column], spec) if row else "–" for row in rows)
            for column, spec in [("command_s", ".1f"), ("function_s", ".1f"), ("peak_gb", ".2f")]
        ]
        cells.append(PEERS.get(case.name, ""))
        sizes = " / ".join(f"{case.size(size):,}" for size in SIZES)
        lines.append(
            f"| `{case.name}` | {sizes} {case.unit} | {case.model or 'none'} | {' | '.join(cells)} |"
        )
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="CASE")
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--table", action="store_true")
    flags, failed = parser.parse_args(), False
    for name in flags.names:
        if not any(case.name.startswith(name) for case in CASES):
            parser.error(f"no case starts with {name!r}. There are: {'; '.join(case.name for case in CASES)}")
    cases = [case for case in CASES if case.name.startswith(tuple(flags.names) or "")]
    for size in [] if flags.table else flags.size or SIZES:
        for case in cases:
            if not (flags.resume and (case.name, size, case.size(size)) in results()):
                try:
                    measure(case, size)
                except RuntimeError as error:
                    print(error, file=sys.stderr)
                    failed = True
    print(table(cases))
    sys.exit(failed)


if __name__ == "__main__":
    main()
