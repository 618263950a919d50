import pytest

from stimdrive.base.documents import load_toml
from stimdrive.base.errors import StimdriveError


def test_toml_from_notepad_keeps_its_paths_and_line_breaks(tmp_path):
    lines = ["\ufeffa = 'data\\text.tsv'", 'b = "data\\\\text.tsv"', 'c = "One.\\nTwo."']
    (path := tmp_path / "a.toml").write_bytes("\r\n".join(lines).encode())
    assert load_toml(path) == {"a": "data\\text.tsv", "b": "data\\text.tsv", "c": "One.\nTwo."}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('files = "data\\text.tsv"', "a backslash in `files` was read as an escape"),
        ('files = ["scans\\run1.nii.gz"]', "a backslash in `files` was read as an escape"),
        ('files = "C:\\data\\a.tsv"', "Write paths with /"),
        ("files = “a.tsv”", "curly quotes"),
        ("tr =\u00a02", "non-breaking space"),
    ],
)
def test_what_pasting_does_to_toml_is_named(tmp_path, line, message):
    (path := tmp_path / "a.toml").write_text(f"[recordings]\n{line}\n", encoding="utf-8")
    with pytest.raises(StimdriveError, match=message):
        load_toml(path)
