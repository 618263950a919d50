import pytest

from stimdrive.recordings.bids import companions

RUN = "sub-1/func/sub-1_task-a"


def touch(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_sidecar_without_entities_applies_to_every_run_but_yields_to_any_other(tmp_path):
    scan, events = touch(tmp_path / f"{RUN}_bold.nii.gz"), touch(tmp_path / "events.tsv")
    touch(tmp_path / "bold.json", '{"RepetitionTime": 2, "StartTime": 0.5}')
    touch(tmp_path / "task-a_bold.json", '{"RepetitionTime": 1.5}')
    touch(tmp_path / "task-b_bold.json", '{"RepetitionTime": 3}')
    found = companions(scan)
    assert (found.tr, found.start, found.events) == (1.5, 0.5, events)


@pytest.mark.parametrize("raw", [".", "rawbids", "rawdata", "sourcedata/raw", "derivatives/fmriprep/rawbids"])
def test_a_derived_run_finds_the_events_of_its_raw_data_set(tmp_path, raw):
    scan = touch(tmp_path / f"derivatives/fmriprep/{RUN}_desc-preproc_bold.nii.gz")
    events = touch(tmp_path / raw / f"{RUN}_events.tsv")
    assert companions(scan).events == events
