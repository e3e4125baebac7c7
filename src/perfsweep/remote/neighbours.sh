
# Prints START ID NODES for each of the user's running jobs that has the mark `shares-nodes` in its folder.
# The arguments are for squeue.
list_sharers() {
  local listed start id nodes folder
  listed=$(SLURM_TIME_FORMAT=%s squeue "$@" --noheader --all --user="$(id -u)" \
    --states=RUNNING,CONFIGURING,SUSPENDED --format='%S %A %N %Z') || return
  while read -r start id nodes folder; do
    [[ $folder != /* || ! -e $folder/shares-nodes ]] || echo "$start $id $nodes"
  done <<<"$listed"
}

# Prints the nodes $1, and the others of their machines: Slurm can make several nodes of one, which share its ports.
# The other arguments are for sinfo.
with_their_machines() {
  local names
  names=$(scontrol show hostnames "$1") || return
  echo "$names"
  sinfo "${@:2}" --all --Node --noheader --format='%N %n' | names=$names awk '
    BEGIN { split(ENVIRON["names"], given); for (at in given) is_given[given[at]] = 1 }
    NF == 2 { host[$1] = $2; if ($1 in is_given) is_taken[$2] = 1 }
    END { for (node in host) if (host[node] in is_taken) print node }'
}
