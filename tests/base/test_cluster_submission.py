import os

import pytest

from stimdrive.base.checkpoints import Interrupted
from stimdrive.base.cluster import Cluster, run_on_cluster


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_jobs_inherit_the_users_settings_but_not_those_of_a_running_job(tmp_path, monkeypatch):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\nenv > "{tmp_path}/seen"\necho full >&2\nexit 1\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name in ("SLURM_MEM_PER_CPU", "SLURM_CPU_BIND", "SLURM_CONF", "SBATCH_ACCOUNT"):
        monkeypatch.setenv(name, "1")
    with pytest.raises(Interrupted, match="Slurm refused the jobs: full"):
        run_on_cluster(print, lambda: [1, 2], Cluster(), tmp_path / "jobs")
    seen = set((tmp_path / "seen").read_text().splitlines())
    assert {"SLURM_CONF=1", "SBATCH_ACCOUNT=1"} <= seen
    assert not {"SLURM_MEM_PER_CPU=1", "SLURM_CPU_BIND=1"} & seen
    assert os.environ["SLURM_CPU_BIND"] == "1"
