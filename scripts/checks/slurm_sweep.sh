#!/usr/bin/env bash
# Start a one-node Slurm on the loopback address, run sweeps through it, and stop it.
# It needs root and Debian's slurm-wlm, munge and iproute2. All its state is in a temporary folder.
#
#   scripts/checks/slurm_sweep.sh             the checks below
#   scripts/checks/slurm_sweep.sh OVERRIDES   your own sweep
set -euo pipefail

# In a network of its own, which has only loopback: srun listens on every address, whatever the
# config says. So nothing can be downloaded either.
if [ "${MIA_SLURM_INSIDE:-}" != $$ ]; then
  MIA_SLURM_INSIDE=$$ exec unshare --net --uts "$0" "$@"
fi
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, glibc resolves no names for Slurm

root=$(cd "$(dirname "$0")/../.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
state=$(mktemp -d)
export SLURM_CONF=$state/slurm.conf

stop() {
  scancel --me 2>/dev/null || true
  timeout 20 bash -c 'while [ -n "$(squeue -h 2>/dev/null)" ]; do sleep 0.5; done' || true
  kill $(jobs -p) 2>/dev/null || true
  wait
  rm -rf "$state"
}
trap stop EXIT

cat >"$SLURM_CONF" <<CONF
ClusterName=mia
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
ReturnToService=2
KillWait=1
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=main Nodes=localhost Default=YES MaxTime=INFINITE State=UP
CONF

mungekey --create --keyfile "$state/munge.key"
munged --foreground --force --key-file "$state/munge.key" --socket "$state/munge.socket" \
  --pid-file "$state/munged.pid" --seed-file "$state/munge.seed" &>"$state/munged.log" &
timeout 10 bash -c "until [ -S '$state/munge.socket' ]; do sleep 0.2; done"
slurmctld -D &>"$state/slurmctld.log" &
slurmd -D -N localhost &>"$state/slurmd.log" &
if ! timeout 40 bash -c 'until [ "$(sinfo -h -o %t 2>/dev/null)" = idle ]; do sleep 1; done'; then
  tail "$state"/*.log >&2
  exit 3
fi


if [ $# -gt 0 ]; then
  "$python" "$root/run.py" -m hydra/launcher=submitit_slurm "$@"
else
  PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} "$python" -m scripts.checks.slurm_checks "$state/work"
fi
