"""What the benchmarks share."""

import gzip
import json
import os
import subprocess
import sys
import time
from pathlib import Path

DATA = Path(os.environ.get("STIMDRIVE_TEST_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
RESPONSES = DATA / "tuckute2024" / "responses.csv"
CORPUS = sorted((DATA / "corpus").glob("*.txt.gz"))
# Encoders and exhaustive scores are kept here between runs.
CACHE = Path(__file__).resolve().parents[1] / ".benchmark_cache"
# A process's peak memory starts from its parent's, so a small one stands between.
_LAUNCHER = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""


def measured(*arguments, **options):
    """Run Python with these arguments. Gives the finished process, its seconds and its peak memory in GB."""
    started = time.perf_counter()
    line = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(line, stdout=subprocess.PIPE, check=True, **options)
    done.stdout, _, kilobytes = done.stdout.rstrip().rpartition(b"\n")
    return done, time.perf_counter() - started, int(kilobytes) * 1024 / 1e9


def command(*arguments):
    """Run a whole stimdrive command. Gives its summary, its seconds and its peak memory in GB."""
    done, seconds, gigabytes = measured("-m", "stimdrive", *arguments, "--json")
    return json.loads(done.stdout), seconds, gigabytes


def cached(name, *arguments):
    """The output of a command, which is run only once."""
    if not (CACHE / name).exists():
        command(*arguments, "--out", CACHE / name)
    return CACHE / name


def encoder(model="openai-community/gpt2", layer=6, pooling="last"):
    flags = ["--model", model, "--layer", layer, "--pooling", pooling]
    return cached(f"{Path(model).name}-{layer}-{pooling}", "fit", RESPONSES, "--where", "cond=B", *flags)


def corpus_lines():
    return [line for path in CORPUS for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
