"""Whatever comes of simulated responses says so."""

import numpy as np
import pandas as pd
import pytest
from brains import POOL
from comparisons import last_word

import stimdrive


@pytest.mark.parametrize("simulated", [True, False])
def test_compare_and_geometry_mark_simulated_responses(tmp_path, rng, simulated):
    values = pd.DataFrame(rng.standard_normal((120, 24))).add_prefix("roi_")
    values.assign(sentence=POOL[:120], simulated=simulated).to_csv(table := tmp_path / "t.csv", index=False)
    for result in (
        stimdrive.compare(last_word, tmp_path / "a", benchmarks=table),
        stimdrive.geometry_rsa([last_word, table], tmp_path / "b", permutations=0),
        stimdrive.geometry_spectrum(table, tmp_path / "c"),
    ):
        assert ("are simulated" in str(result)) == simulated
        assert ("Simulated data" in (result.out / "report.html").read_text(encoding="utf-8")) == simulated


def test_scores_and_studies_from_a_simulated_encoder_say_so(tmp_path, tiny_model):
    lengths = np.array(list(map(len, POOL[:200])))
    pd.DataFrame({"sentence": POOL[:200], "response": lengths, "simulated": True}).to_csv(tmp_path / "t.csv")
    encoder = stimdrive.fit(
        tmp_path / "t.csv", tmp_path / "e", model=tiny_model(), layer=1, pooling="last"
    ).out
    (corpus := tmp_path / "c.txt").write_text("\n".join(POOL[:200]), encoding="utf-8")
    assert "simulated" in str(stimdrive.score(corpus, tmp_path / "s.csv", encoder=encoder)).splitlines()[0]
    stimdrive.design(corpus, out=tmp_path / "set", encoder=encoder, per_condition=10, raw=True)
    for make in (stimdrive.make_fmri, stimdrive.make_reading):
        assert "Do not run a real study" in str(
            make(tmp_path / "set", tmp_path / make.__name__, participants=1)
        )
