//! The options of `sbatch`, `srun` and `salloc`, and where a command line's options end.

/// Those that take a value, which may be the next word.
const WITH_VALUE: &str = "\
    account acctg-freq array batch bb bbf bcast-exclude begin chdir cluster-constraint clusters \
    comment constraint container container-id core-spec cores-per-socket cpu-bind cpu-freq \
    cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution epilog error exclude \
    export export-file extra extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node \
    gpus-per-socket gpus-per-task gres gres-flags hint input job-name jobid licenses mail-type \
    mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi network nodefile \
    nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket \
    open-mode output partition prefer priority profile prolog qos reservation segment signal \
    sockets-per-node switches task-epilog task-prolog tasks-per-node thread-spec \
    threads-per-core time time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap";
/// Those that take none, or one only after `=`.
const WITHOUT_VALUE: &str = "\
    bcast bell compress contiguous exact exclusive get-user-env hold ignore-pbs immediate \
    kill-command kill-on-bad-exit kill-on-invalid-dep label multi-prog nice no-bell no-kill \
    no-requeue no-shell oom-kill-step overcommit overlap oversubscribe parsable preserve-env \
    propagate pty quiet reboot requeue resv-ports spread-job stepmgr test-only unbuffered \
    use-min-nodes verbose wait x11";
const SHORT: &str = "A:account a:array b:begin B:extra-node-info C:constraint c:cpus-per-task \
                     D:chdir d:dependency e:error E:preserve-env F:nodefile G:gpus H:hold \
                     I:immediate i:input J:job-name K:kill-on-bad-exit k:no-kill L:licenses \
                     l:label M:clusters m:distribution N:nodes n:ntasks O:overcommit o:output \
                     p:partition Q:quiet q:qos S:core-spec s:oversubscribe t:time u:unbuffered \
                     v:verbose W:wait w:nodelist x:exclude";

pub(super) struct JobOption {
    /// The full long name, or `None` for an option that Slurm itself does not have.
    pub name: Option<&'static str>,
    pub value: String,
    /// The words that it took up.
    pub typed: Vec<String>,
}

/// Reads one option, with the `next` word if that is its value. `None` where the options end.
pub(super) fn read(program: &str, word: &str, next: Option<&String>) -> Option<JobOption> {
    let letters = word.strip_prefix('-').filter(|letters| !matches!(*letters, "" | "-"))?;
    let takes_value = |name: &str| {
        WITH_VALUE.split_whitespace().any(|known| known == name)
            || (name == "wait" && program == "srun")
    };
    let (name, attached) = match letters.strip_prefix('-') {
        Some(long) => long
            .split_once('=')
            .map_or((long_name(long), None), |(name, value)| (long_name(name), Some(value))),
        None => short_name(letters, takes_value),
    };
    let next = next.filter(|_| attached.is_none() && name.is_some_and(takes_value));
    let value = attached.or(next.map(String::as_str)).unwrap_or_default().to_owned();
    let typed = [word.to_owned()].into_iter().chain(next.cloned()).collect();
    Some(JobOption { name, value, typed })
}

/// Any start that fits only one option stands for it.
fn long_name(typed: &str) -> Option<&'static str> {
    let all = WITH_VALUE.split_whitespace().chain(WITHOUT_VALUE.split_whitespace());
    let longer: Vec<&str> = all.filter(|name| name.starts_with(typed)).collect();
    longer.iter().copied().find(|name| *name == typed || longer.len() == 1)
}

/// Of letters run together, as in `-vN2`, the first that takes a value.
fn short_name(
    letters: &str,
    takes_value: impl Fn(&str) -> bool,
) -> (Option<&'static str>, Option<&str>) {
    let mut name = None;
    for (at, letter) in letters.char_indices() {
        name = SHORT
            .split_whitespace()
            .find_map(|entry| entry.strip_prefix(letter)?.strip_prefix(':'));
        if name.is_none_or(|name| {
            takes_value(name) || matches!(name, "immediate" | "overcommit" | "kill-on-bad-exit")
        }) {
            return (
                name,
                Some(&letters[at + letter.len_utf8()..]).filter(|value| !value.is_empty()),
            );
        }
    }
    (name, None)
}
