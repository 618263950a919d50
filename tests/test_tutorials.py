"""Every page in docs/tutorials is carried out in an empty folder, in which `data` is the public data sets.

On a page, in order:

    a `sh` block                    stimdrive commands, which must succeed
    a `python` block                code to run; blocks share their variables
    a block that opens "# NAME.x"   a file to save, unless the block is one of the above
    <!-- expect: REGEX -->          must be found in what the last block of commands or code printed
    ![text](figure.svg "PATH")      a figure that the commands have written to PATH
    <!-- small: OLD => NEW -->      anywhere: a replacement in the blocks, which makes the run small. \\n is a new line

With STIMDRIVE_TUTORIALS=full, pages run as they are written and their figures are renewed. They also print.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

PAGES = sorted((Path(__file__).parents[1] / "docs" / "tutorials").glob("*.md"))
FULL = os.environ.get("STIMDRIVE_TUTORIALS") == "full"
STEP = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$"
    r"|^<!-- expect: (?P<expected>.*) -->$"
    r'|!\[[^\]]*\]\((?P<figure>\S+?)(?: "(?P<source>[^"]*)")?\)',
    re.MULTILINE,
)
SMALL = re.compile(r"^<!-- small: (.+?) => ?(.*?) -->$", re.MULTILINE)


def steps_of(page):
    text = page.read_text(encoding="utf-8")
    steps = [match.groupdict() for match in STEP.finditer(text)]
    blocks = [step for step in steps if step["code"] and step["language"] != "text"]
    for old, new in [] if FULL else SMALL.findall(text):
        assert any(old in block["code"] for block in blocks), f"no block has {old!r} to make small"
        for block in blocks:
            block["code"] = block["code"].replace(old, new.replace("\\n", "\n"))
    return steps


def commands_of(code):
    lines = [shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines()]
    assert all(line[0] == "stimdrive" for line in lines if line), "a tutorial needs no other program"
    return [line[1:] for line in lines if line]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_tutorial_works_as_written(page, cli, data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(data, target_is_directory=True)
    steps, printed, variables = steps_of(page), "", {}
    assert any(step["expected"] for step in steps), "a tutorial must say what to expect"
    for step in steps:
        if step["expected"]:
            assert re.search(step["expected"], printed), printed
        elif step["figure"]:
            assert step["source"], f"{step['figure']} needs the path that it was written to, as its title"
            assert Path(step["source"]).is_file()
            if FULL:
                (page.parent / step["figure"]).parent.mkdir(exist_ok=True)
                shutil.copyfile(step["source"], page.parent / step["figure"])
            assert (page.parent / step["figure"]).is_file()
        elif step["language"] == "sh":
            printed = ""
            for arguments in commands_of(step["code"]):
                ran = cli(*arguments)
                assert ran.status == 0, f"stimdrive {shlex.join(arguments)}\n{ran.err}"
                printed += ran.out
            if FULL:
                with capsys.disabled():
                    print(printed)
        elif step["language"] == "python":
            capsys.readouterr()
            exec(step["code"], variables)
            printed = capsys.readouterr().out
        elif step["language"] != "text":
            name = re.match(r"# (\S+\.\w+)\n", step["code"])
            assert name, f"a block must be sh, python, text, or a file with its name:\n{step['code']}"
            Path(name[1]).write_text(step["code"], encoding="utf-8")
