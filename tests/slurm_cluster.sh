#!/usr/bin/env bash
# A one-node Slurm cluster on loopback, from Debian's slurmctld, slurmd, slurm-client and munge.
# Usage: slurm_cluster.sh FOLDER PORT PORT. It runs until it is stopped; clients need SLURM_CONF=FOLDER/slurm.conf.
set -euo pipefail
folder=$1
export PATH="$PATH:/usr/sbin" SLURM_CONF="$folder/slurm.conf"
mkdir -p "$folder/state" "$folder/spool"
(umask 077 && head -c 1024 /dev/urandom >"$folder/munge.key")

cat >"$SLURM_CONF" <<END
ClusterName=bnc
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$2
SlurmdPort=$3
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthType=auth/munge
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=8
ReturnToService=2
NodeName=node NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=node Default=YES PriorityTier=1
PartitionName=urgent Nodes=node PriorityTier=2 PreemptMode=OFF
END

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" &
until [ -S "$folder/munge.socket" ]; do
    kill -0 $!
    sleep 0.1
done
slurmctld -D &
slurmd -D -N node &
wait -n
