import gc
import os
import sys
from collections import namedtuple
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from tiny_models import save_tiny_model

from stimdrive.cli import main
from stimdrive.stimuli.corpus import STARTER

Ran = namedtuple("Ran", "status out err")

gc.set_threshold(
    200_000, 10, 10
)  # As the program does: torch and transformers make millions of lasting objects.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def missing():
    """Call with a reason when something outside Python is absent: a skip, but a failure in CI."""
    return pytest.fail if os.environ.get("CI") == "true" else pytest.skip


@pytest.fixture(scope="session")
def data(missing):
    """The folder of public data sets, which other people own and the project does not hold."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("STIMDRIVE_TEST_DATA", default))
    if not folder.is_dir():
        missing(f"no test data at {folder}: set STIMDRIVE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def sentences():
    """600 sentences of 3 to 12 words, many sharing an opening."""
    pool = [line.split() for line in STARTER.read_text(encoding="utf-8").splitlines()]
    return [" ".join((pool[i] + pool[i + 600])[: 3 + i % 10]).rstrip(".,?!") + "." for i in range(600)]


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Call with a family and any config settings: the folder of a small model with random weights."""

    @cache
    def build(family="gpt2", seed=0, **settings):
        return str(save_tiny_model(tmp_path_factory.mktemp(family), family, seed, **settings))

    return build


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process. Gives the exit status, standard output and standard error."""

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["stimdrive", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code, *capsys.readouterr())

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The quick tests need nothing from outside the checkout, and so no public data."""
    for item in items:
        if "data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(scope="session")
def tiny_encoder(tiny_model, tmp_path_factory):
    """Call for the folder of an encoder on a tiny model, fitted to noisy planted responses to 400 starter sentences."""

    @cache
    def build(targets=("language",), family="gpt2", seed=0):
        from brains import POOL, planted, write_csv

        from stimdrive import fit

        folder, model, sentences = tmp_path_factory.mktemp("encoder"), tiny_model(family), POOL[-400:]
        responses = planted(model, sentences, targets=len(targets), seed=seed)
        responses += np.random.default_rng(seed).normal(0, 0.5, responses.shape)
        table = write_csv(
            folder / "r.csv", sentence=sentences, **dict(zip(targets, responses.T, strict=True))
        )
        return fit(table, folder / "encoder", model=model, layer=2, pooling="last", device="cpu").out

    return build


@pytest.fixture(autouse=True, scope="session")
def _session_cache(tmp_path_factory):
    """No test, and no fixture, touches the user's own cache of features."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STIMDRIVE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
