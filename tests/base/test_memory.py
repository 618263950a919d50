from types import SimpleNamespace

import pytest

from stimdrive.base.memory import available_memory

V1, V2 = "sys/fs/cgroup/memory", "sys/fs/cgroup"
IN_GROUP, FREE = (500, "this container or job has left"), (10_000, "this machine has free")


def second(folder, limit):
    stat = "anon 500\nactive_file 100\ninactive_file 300\n"
    return {f"{folder}/memory.max": limit, f"{folder}/memory.current": 900, f"{folder}/memory.stat": stat}


def first(folder, limit):
    names = (f"{folder}/memory.{name}" for name in ("limit_in_bytes", "usage_in_bytes", "stat"))
    return dict(zip(names, [limit, 900, "inactive_file 7\ntotal_inactive_file 400\n"], strict=True))


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", second(V2, 1000), IN_GROUP),
        ("0::/job/step", second(f"{V2}/job/step", "max") | second(f"{V2}/job", 1000), IN_GROUP),
        ("0::/job", second(f"{V2}/job", "max"), FREE),
        # Docker mounts the container's own group at the top.
        ("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a", first(V1, 1000), IN_GROUP),
        ("4:memory:/", first(V1, 2**63 - 4096), FREE),
        (None, {}, FREE),
    ],
)
def test_the_tightest_limit_counts_and_cached_files_give_way(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10_000))
    for name, content in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{str(content).strip()}\n")
    assert available_memory(tmp_path) == expected
