# shellcheck shell=sh disable=SC2034,SC2154

# expect_same KEY LIST [PATTERN]: the reservation last read back has just these items, of those that match.
expect_same() {
    value=$(printf '%s\n' "$shown" | field "$1" | tr , '\n' | grep -vx '(null)' | grep -E "${3:-.}" | sort | paste -sd , -)
    [ "$value" = "$2" ] || stop "$name has changed since the plan: $1 is ${value:-empty}, and was ${2:-empty}"
}

expect_comment() {
    value=$(printf '%s\n' "$shown" | awk 'rest || sub(/^ *Comment=/, "") {
        rest = 1; for (i = 1; i <= NF; i++) printf "%s%s", words++ ? " " : "", $i }')
    [ "$value" = "$1" ] || stop "the comment of $name has changed since the plan"
}

# Sets `jobs` to a line for each job or array: its id, the reservations that it names, and its state.
look_at_jobs() {
    jobs=$(
        unset SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_STATES SQUEUE_USERS
        squeue -a -h -o '%F %v %T'
    )
}

# expect_jobs NAME ID:RESERVATIONS...: of the jobs that the plan saw in it, some may have ended since.
expect_jobs() {
    [ -n "$jobs_before" ] || look_at_jobs || stop 'cannot list the jobs'
    jobs_before=${jobs_before:-$(printf '%s\n' 'as found' "$jobs")}
    name=$1
    shift
    watched="${watched:-},$name"
    odd=$(printf '%s\n' "$@" - "$jobs_before" | awk -v name=",$name," '
        !listed { listed = $0 == "-"; planned[$0]; sub(/:.*/, ""); known[$0]; next }
        $3 == "COMPLETING" { next }
        { alive[$1] }
        index("," $2 ",", name) {
            inside[$1]
            if (!(($1 ":" $2) in planned) || $3 == "SUSPENDED") odd[$1]
        }
        END {
            for (id in known) if (id in alive && !(id in inside)) odd[id]
            for (id in odd) if (count++ < 10) printf " %s", id
        }')
    [ -z "$odd" ] || stop "jobs have joined or left $name, or been suspended, since the plan:$odd"
}

moved_jobs() {
    printf '%s\n' "$jobs_before" - "$jobs" | awk -v watched="$watched," '
        !listed { listed = $0 == "-"; was[$1, $2]
            for (n = split($2, names, ","); n; n--) if (index(watched, "," names[n] ",")) ours[$1]
            next }
        $1 in ours && !(($1, $2) in was) && !seen[$1, $2]++ { if (count[$2]++ < 10) ids[$2] = ids[$2] " " $1 }
        END { for (to in ids) print "jobs now in " (to == "(null)" ? "no reservation" : to) ":" ids[to] (count[to] > 10 ? " ..." : "") }'
}

# move_end BACK COMMAND...
move_end() {
    moved_end=$1
    shift
    run "$@"
}

# From here on, what has been made holds the owner's resources, and a failure must leave it.
keep() {
    made='' moved_end=''
}
