# shellcheck shell=sh
# Functions that run inside the lab.

as() {
  user=$1
  shift
  setpriv --reuid="$user" --regid="$user" --clear-groups "$@"
}

# allocate USER OPTION...: succeeds if the job starts at once.
allocate() {
  user=$1
  shift
  as "$user" salloc --quiet --no-shell --immediate -J trial "$@" >/dev/null 2>&1
}

cancel() {
  scancel "$@"
  while squeue --all -h -t all -o %T "$@" | grep -q 'RUNNING\|COMPLETING\|CONFIGURING\|PENDING'
  do sleep 0.05; done
}

# flood NODES OPTION...: bob takes all that he can of the nodes, through every partition.
flood() {
  nodes=$1
  shift
  for node in $(scontrol show hostnames "$nodes"); do
    for partition in $(sinfo --all -h -n "$node" -N -o %R); do
      for qos in normal scav; do
        left=40
        while [ $left -gt 0 ] && allocate bob -w "$node" -p "$partition" -q $qos -t 10 "$@"; do
          left=$((left - 1))
        done
      done
    done
  done
}

# run_owner SBATCH-OPTION...: prints the job's record if it starts within $patience
# tenths of a second.
run_owner() {
  job=$(as llmgw sbatch --parsable -J trial -o /dev/null "$@" --wrap 'sleep 999') || return 0
  for _ in $(seq "${patience:-40}"); do
    [ "$(squeue --all -h -j "$job" -o %T)" = RUNNING ] && break
    sleep 0.1
  done
  scontrol -d show job "$job"
  cancel -u llmgw
}

# try_owner SBATCH-OPTION...: the same as an allocation, which is quicker
# since it waits for no scheduling pass.
try_owner() {
  allocate llmgw "$@" && scontrol -d show job "$(squeue --all -h -u llmgw -o %i)"
  cancel -u llmgw
}

clean() {
  cancel -n trial
  for name in $(scontrol -o show reservations | sed -n 's/^ReservationName=\([^ ]*\).*/\1/p'); do
    scontrol delete ReservationName="$name"
  done
}
