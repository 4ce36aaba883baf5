# shellcheck shell=sh

set -u
set -f
export SLURM_TIME_FORMAT=%s LC_ALL=C
unset SLURM_JSON SLURM_YAML

# What this run has made that is of no use if it stops here, newest first, as Key=name words.
made=''
# The arguments that put back the end of a reservation that is about to be replaced.
moved_end=''
before=''
jobs_before=''
interrupted=''
# Only noted here. Acting on it waits until a command's effect has been recorded.
trap 'interrupted=yes' INT TERM HUP
# A reader that has gone is no reason to leave the work half done.
trap : PIPE

say() {
    printf 'scarve: %s\n' "$*" >&2
}

# Sets `found` to a line for each of the plan's reservations and partitions that exists. A name may hold spaces,
# so a record is only ours if a key comes straight after the first word.
look() {
    reservations=$(scontrol -o show reservations) && partitions=$(scontrol -a -o show partitions) || return
    found=$(printf '%s\n' "$items" - "$reservations" "$partitions" | awk '
        !listed { listed = $0 == "-"; for (i = 1; i <= NF; i++) ours[$i]; next }
        $1 in ours && $2 ~ /=/ { gsub(/ (NodeName|CoreIDs)=[^ ]*|IGNORE_JOBS,?|,IGNORE_JOBS/, ""); $1 = $1; print }')
}

# Says how things stand by asking the controller, since a command can fail and take effect all the same.
stop() {
    say "$*"
    for item in $made; do
        scontrol delete "$item" >/dev/null 2>&1
    done
    # shellcheck disable=SC2086
    [ -z "$moved_end" ] || scontrol update $moved_end >/dev/null 2>&1
    if ! look || { [ -n "$jobs_before" ] && ! look_at_jobs; }; then
        say 'the controller does not answer, so it is not known how far this got. Plan again to finish.'
        exit 1
    fi
    news=$(printf '%s\n' "${before:-$found}" - "$found" | awk '
        !listed { listed = $0 == "-"; if ($1 ~ /Name=/) was[$1] = $0; next }
        $1 ~ /Name=/ && (was[$1] != $0 || $1 ~ /=scarve-/) {
            line = $1 (was[$1] == $0 ? " remains" : was[$1] == "" ? " is there" : " has changed")
            for (i = 2; i <= NF && $1 ~ /^Res/; i++) if ($i ~ /^(Nodes|TRES|State)=/) line = line " " $i
            print line
        }
        { delete was[$1] }
        END { for (item in was) print item " is gone" }'
        [ -z "$jobs_before" ] || moved_jobs)
    if [ -z "$news" ]; then
        say 'nothing was left behind. Plan again.'
    else
        printf '%s\n' "$news" | sed 's/^/scarve: /' >&2
        say 'plan again to finish.'
    fi
    exit 1
}

# attempt COMMAND...
attempt() {
    [ -z "$interrupted" ] || stop 'interrupted'
    said=$("$@")
    status=$?
    [ -z "$said" ] || printf '%s\n' "$said" 2>/dev/null
    return "$status"
}

run() {
    attempt "$@" || stop "failed: $*"
}

# make KEY=NAME COMMAND...: what exists although its creation failed may be someone else's, unless its name is scarve's.
make() {
    new=$1
    shift
    case $new in *=scarve-*) made="$new $made" new='' ;; esac
    run "$@"
    made="$new $made"
}

# unmake KEY=NAME COMMAND...
unmake() {
    gone=$1
    shift
    run "$@"
    # shellcheck disable=SC2086
    made=$(printf '%s\n' $made | grep -vxF -- "$gone")
}

# field KEY: the first value of KEY= in standard input.
field() {
    tr -s ' ' '\n' | awk -v key="$1=" 'index($0, key) == 1 && !found++ { print substr($0, length(key) + 1) }'
}

hostnames() {
    scontrol show hostnames "$1" | sort
}

# expect_cluster NAME KEY=NAME...: the items are all that the plan makes, changes or deletes.
expect_cluster() {
    planned=$1
    shift
    items=$*
    look || stop 'cannot list the reservations and partitions'
    before=$(printf '%s\n' 'as found' "$found")
    config=$(scontrol show config) || stop 'scontrol cannot reach the controller'
    cluster=$(printf '%s\n' "$config" | awk '$1 == "ClusterName" { print $3 }')
    [ "$cluster" = "$planned" ] || stop "this plan is for the cluster $planned, and this is $cluster"
}

# expect_before EPOCH WHAT
expect_before() {
    [ "$(date +%s)" -lt "$1" ] || stop "$2"
}

# expect_absent WHAT KEY=NAME...
expect_absent() {
    what=$1
    shift
    taken=$(printf '%s\n' "$@" - "$found" | awk '!listed { listed = $0 == "-"; ours[$0]; next } $1 in ours { print $1 }')
    [ -z "$taken" ] || stop "$what: $taken"
}

# expect_only NODES KNOWN...: the controller does not check every command against other reservations, so any
# that has appeared on these nodes since the plan could be double-booked.
expect_only() {
    ours=$(hostnames "$1") || stop "cannot expand $1"
    shift
    appeared=$(printf '%s\n' "$@" - "$reservations" | awk -v now="$(date +%s)" '
        !listed { listed = $0 == "-"; known["ReservationName=" $0]; next }
        { name = $0; sub(/ [A-Za-z]+=.*/, "", name); $0 = substr($0, length(name) + 1) }
        name ~ /^ReservationName=/ && !(name in known) { for (i = 1; i <= NF; i++) {
            if ($i ~ /^EndTime=[0-9]+$/ && substr($i, 9) + 0 <= now + 0) break
            if ($i ~ /^Nodes=./) { print substr($i, 7), name; break }
        } }')
    [ -z "$appeared" ] || while read -r nodes other; do
        theirs=$(hostnames "$nodes" 2>/dev/null </dev/null | uniq)
        if [ -n "$theirs" ] && [ -n "$(printf '%s\n' "$ours" "$theirs" | sort | uniq -d)" ]; then
            stop "$other has appeared on the planned nodes"
        fi
    done <<END_OF_LIST
$appeared
END_OF_LIST
}

# An awk function that marks the ids of a list such as 0-2,8 in the array `id`.
ranges='function mark(list, id, parts, ends, n, i, k) {
    n = split(list, parts, ",")
    for (i = 1; i <= n; i++) if (parts[i] ~ /^[0-9]/) {
        k = split(parts[i], ends, "-")
        for (ends[1] += 0; ends[1] <= ends[k] + 0; ends[1]++) { id[ends[1]]; if (k == 1) break }
    } }'

# expect_idle NODES GPUS: older releases reserve GPUs that are in use without a word.
expect_idle() {
    shown=$(scontrol -d show node "$1") || stop "cannot look at $1"
    taken=$(printf '%s\n' "$shown" | awk -v gpus="$2" "$ranges"'
        BEGIN { mark(gpus, planned) }
        /^NodeName=/ { node = substr($1, 10) }
        $1 ~ /^GresUsed=/ { split("", used); for (n = split($1, lists, "IDX:"); n > 1; n--) { sub(/\).*/, "", lists[n]); mark(lists[n], used) }
            for (gpu in used) if (gpu in planned && !told++) print "GPU " gpu " of " node }')
    [ -z "$taken" ] || stop "a job has taken $taken"
}

# read_back NAME NODES
read_back() {
    name=$1
    shown=$(scontrol -d show reservation "$name") || stop "cannot read $name back"
    value=$(printf '%s\n' "$shown" | field Nodes | sed 's/^(null)$//')
    [ "$value" = "$2" ] || [ "$(hostnames "$value")" = "$(hostnames "$2")" ] ||
        stop "$name is on $value, and the plan has $2"
}

# expect KEY VALUE, of the reservation last read back. VALUE may be one item of a list.
expect() {
    value=$(printf '%s\n' "$shown" | field "$1")
    case ",$value," in
        *",$2,"*) ;;
        *) stop "$name has $1=$value, and the plan has $2" ;;
    esac
}

# expect_sockets NODES SOCKETS CORES_PER_SOCKET CORES SPLITS: Slurm sometimes prints too few CoreIDs, and then they
# prove nothing.
expect_sockets() {
    wrong=$(printf '%s\n' "$(hostnames "$1")" - "$shown" |
        awk -v sockets="$2" -v size="$3" -v cores="$4" -v splits=" $5 " "$ranges"'
        !listed { listed = $0 == "-"; ours["NodeName=" $0]; next }
        { for (i = 1; i < NF; i++) if ($i in ours && $(i + 1) ~ /^CoreIDs=/) {
            split("", id); split("", on); count = 0; counts = ""
            mark(substr($(i + 1), 9), id)
            for (core in id) { on[int(core / size)]++; count++ }
            for (s = 0; s < sockets; s++) counts = counts (s ? "+" : "") (on[s] + 0)
            if (count >= cores && !index(splits, " " counts " ") && !told++) print counts " by socket on " substr($i, 10)
        } }')
    [ -z "$wrong" ] || stop "$name has cores $wrong, and the plan has $5"
}

# finish KEY=NAME...: the items are those that have to be gone by now.
# shellcheck disable=SC2120
finish() {
    made='' moved_end=''
    look || stop 'cannot list the reservations and partitions'
    expect_absent 'this is still there' "$@"
    say 'done: the controller holds what was planned.'
}
