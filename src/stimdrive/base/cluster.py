"""Job arrays through submitit, with retries."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stimdrive.base.checkpoints import Interrupted
from stimdrive.base.errors import StimdriveError, import_extra, quoted
from stimdrive.base.outputs import atomic_file
from stimdrive.base.progress import note

# Arrays in a row that may end without finishing any shard.
ATTEMPTS = 3
_USERS_OWN = ("SBATCH_", "SLURM_CONF", "SLURM_CLUSTERS")  # Variables that describe no running job.


@dataclass(frozen=True)
class Cluster:
    """Where shards run: `slurm`, or `local` processes. All but `jobs` is for each job, and for Slurm alone."""

    kind: str = "slurm"
    partition: str | None = None
    minutes: int = 60
    gpus: int = 0
    account: str | None = None
    cpus: int | None = None
    memory_gb: int | None = None
    jobs: int | None = None
    """Tasks in the array: 16 on Slurm and 2 locally, unless given."""

    def __post_init__(self) -> None:
        if self.kind not in ("slurm", "local"):
            raise StimdriveError(f"--cluster takes slurm or local, not {quoted(self.kind)}.")
        if self.kind == "slurm" and not shutil.which("sbatch"):
            raise StimdriveError("--cluster slurm needs Slurm's sbatch, which is not on this machine's PATH.")
        if sys.platform == "win32":
            raise StimdriveError("--cluster needs Linux or macOS. Without it, one process uses every core.")
        import_extra("submitit", "cluster")


def parse_minutes(text: str) -> int:
    """A time limit as Slurm writes it: minutes, MM:SS, HH:MM:SS, or D-HH[:MM[:SS]]."""
    days, dash, clock = text.strip().rpartition("-")
    parts = clock.split(":")
    if len(parts) > 3 or not all(part.isdecimal() for part in [*parts, *([days] if dash else [])]):
        raise StimdriveError(f"--time takes minutes, HH:MM:SS or D-HH:MM, not {quoted(text)}.")
    units = (3600, 60, 1) if dash or len(parts) == 3 else (60, 1)
    seconds = int(days or 0) * 86400 + sum(int(part) * unit for part, unit in zip(parts, units, strict=False))
    return max(1, -(-seconds // 60))


def run_on_cluster[T](
    work: Callable[[Sequence[T]], None], unfinished: Callable[[], Sequence[T]], cluster: Cluster, folder: Path
) -> None:
    """Submit `work` on shares of what is `unfinished`, again and again until nothing is."""
    fruitless, waiting = 0, unfinished()
    while waiting:
        count = min(len(waiting), cluster.jobs or (16 if cluster.kind == "slurm" else 2))
        jobs = _submit(work, [waiting[start::count] for start in range(count)], cluster, folder)
        try:
            started = time.monotonic()
            while (cluster.kind == "local" or unfinished()) and _running(jobs, cluster):
                # Short jobs are seen to end at once, and long ones do not burden the scheduler.
                time.sleep(min(0.2 + (time.monotonic() - started) / 20, 30))
        finally:
            for job in jobs:
                job.cancel(check=False)
        for refusal in folder.glob("*.refusal"):
            message = refusal.read_text(encoding="utf-8")
            shutil.rmtree(folder, ignore_errors=True)
            raise Interrupted(message)

        before, waiting = len(waiting), unfinished()
        fruitless = fruitless + 1 if len(waiting) == before else 0
        if fruitless == ATTEMPTS:
            last_words = (jobs[0].stderr() or "").strip().splitlines()[-3:]
            raise Interrupted(
                "\n".join([f"The jobs ended {ATTEMPTS} times without finishing a shard.", *last_words])
                + f"\nTheir logs are in {folder}. Mend the cause, and run the same command to go on."
            )
        if waiting:
            note(f"{len(waiting):,} shards were not finished, and are submitted again.")


def _submit[T](
    work: Callable[[Sequence[T]], None], shares: list[Sequence[T]], cluster: Cluster, folder: Path
) -> Any:
    submitit = import_extra("submitit", "cluster")
    if cluster.kind == "local":
        executor = submitit.LocalExecutor(folder)
        threads = max(1, (os.process_cpu_count() or 1) // len(shares))
        executor.update_parameters(timeout_min=10**6, setup=[f"export OMP_NUM_THREADS={threads}"])
    else:
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(
            job_name="stimdrive",
            partition=cluster.partition,
            account=cluster.account,
            time=cluster.minutes,
            gpus_per_node=cluster.gpus or None,
            cpus_per_task=cluster.cpus or 4 * cluster.gpus or 1,
            mem=f"{cluster.memory_gb}G" if cluster.memory_gb else None,
            # submitit's default warning comes 90 s before the limit, which ends a short job at once.
            signal_delay_s=min(90, cluster.minutes * 6),
        )

    def job(share: Sequence[T]) -> None:
        try:
            work(share)
        except StimdriveError as error:
            # Trying again would not help, and the user should read it as they would on one machine.
            with atomic_file(folder / "job.refusal") as draft:
                draft.write_text(str(error), encoding="utf-8")

    # From within a job, such as an interactive one, the new jobs would inherit its memory and its cores.
    wanted = {name: value for name, value in os.environ.items() if name.startswith(_USERS_OWN)}
    try:
        with submitit.helpers.clean_env():
            os.environ.update(wanted)
            return executor.map_array(job, shares)
    except submitit.core.utils.FailedJobError as error:
        raise Interrupted(f"Slurm refused the jobs: {str(error).strip()}") from None


def _running(jobs: Sequence[Any], cluster: Cluster) -> bool:
    if cluster.kind == "local":
        # A job is `done` before its process has stopped writing to the folder.
        return None in [job._process.poll() for job in jobs]
    # submitit asks sacct, which lags, and which a cluster without accounting lacks.
    array = jobs[0].job_id.partition("_")[0]
    asked = subprocess.run(["squeue", "-h", "-o", "%i", "-j", array], capture_output=True, text=True)
    return bool(asked.stdout.strip()) if asked.returncode == 0 else "Invalid job id" not in asked.stderr
