"""How many cores this process may use."""

import os

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# What a parent that shares the machine out, or Slurm, has granted.
_GRANTS = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")


def usable_cores() -> int:
    from joblib import cpu_count  # it knows affinity masks and containers' quotas

    grants = (os.environ.get(name, "") for name in _GRANTS)
    return min([cpu_count(), *(int(grant) for grant in grants if grant.isdigit() and int(grant))])
