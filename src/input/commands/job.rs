//! What an `sbatch`, `srun` or `salloc` line asks for.

use super::job_options::{self, JobOption};
use super::reader::Reader;
use super::shell::Words;
use crate::cluster::time::YEAR;
use crate::cluster::{GpuCount, GpuType, Rule};
use crate::command::{Constraint, JobLine, Length, Origin, Per, Script, submission_failed};
use crate::input::{Source, values};

/// Options that can decide whether a job fits, in ways that are not modelled.
const UNMODELLED: &str = "bb bbf cluster-constraint clusters contiguous core-spec \
                          cores-per-socket extra-node-info gpus-per-socket jobid licenses \
                          nodefile ntasks-per-gpu overcommit segment sockets-per-node thread-spec \
                          tmp tres-per-task";

impl Reader<'_> {
    pub(super) fn job(
        &mut self,
        program: &'static str,
        words: &Words,
        open: impl Fn(&str) -> Option<Source>,
    ) -> JobLine {
        let (typed, tail) = job_options::split(program, &words.arguments);
        let path = tail.first().filter(|path| program == "sbatch" && *path != "-");
        let source = words.script.clone().or_else(|| path.and_then(|path| open(path)));
        let script = match (&source, path) {
            (Some(_), _) => Script::Read,
            (None, Some(path)) => Script::Missing(path.clone()),
            (None, None) => Script::None,
        };
        let mut job = JobLine { origin: Origin::Typed { program, script }, ..JobLine::default() };
        let directives = job_options::split(
            program,
            &source.map(|source| directives(&source.text)).unwrap_or_default(),
        )
        .0;
        // The command line overrides the script.
        for options in [&directives, &typed] {
            let memory = options
                .iter()
                .filter_map(|option| option.name)
                .filter(|name| matches!(*name, "mem" | "mem-per-cpu" | "mem-per-gpu"));
            if memory.collect::<std::collections::BTreeSet<_>>().len() > 1 {
                let error = format!(
                    "{program}: fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually \
                     exclusive."
                );
                self.reject(
                    error,
                    Rule::InvalidCommand,
                    "memory is asked for in two ways; keep one",
                );
            }
            for option in options {
                if !self.apply(&mut job, program, option) && std::ptr::eq(options, &typed) {
                    job.rest.extend(option.typed.iter().cloned());
                }
            }
        }
        let least_time = [&typed, &directives]
            .into_iter()
            .flatten()
            .find(|option| option.name == Some("time-min"));
        job.time_limit =
            least_time.and_then(|option| values::duration(&option.value).ok()).or(job.time_limit);
        job.unmodelled.extend(
            tail.first().filter(|word| *word == ":").map(|_| "a heterogeneous job".to_owned()),
        );
        job.rest.extend(tail.iter().cloned());
        job
    }

    /// Returns whether the job now holds all that the option says, so that it need not be kept as
    /// typed.
    fn apply(&mut self, job: &mut JobLine, program: &str, option: &JobOption) -> bool {
        let value = option.value.as_str();
        let typed = option.typed.join(" ");
        let Some(name) =
            option.name.filter(|name| !UNMODELLED.split_whitespace().any(|other| other == *name))
        else {
            job.unmodelled.push(typed);
            return false;
        };
        let invalid = format!("{program}: error: Invalid --{name} specification");
        let failed = |text: &str| format!("{}{text}", submission_failed(program));
        let count = Self::count(value).filter(|&count| count > 0);
        let mut readable = true;
        let mut counted = |field: &mut Option<usize>| {
            *field = count;
            readable = count.is_some();
        };
        match name {
            "ntasks" => counted(&mut job.tasks),
            "ntasks-per-node" | "tasks-per-node" => counted(&mut job.tasks_per_node),
            "ntasks-per-socket" => counted(&mut job.tasks_per_socket),
            "ntasks-per-core" => counted(&mut job.tasks_per_core),
            "cpus-per-task" => counted(&mut job.cpus_per_task),
            "threads-per-core" => counted(&mut job.threads_per_core),
            "mincpus" => counted(&mut job.cpus_per_node),
            "cpus-per-gpu" => counted(&mut job.cpus_per_gpu),
            "hint" if matches!(value, "nomultithread" | "compute_bound" | "memory_bound") => {
                job.threads_per_core = Some(1)
            }
            "nodes" => {
                let (least, most) = value.split_once('-').unwrap_or((value, value));
                job.nodes = Self::count(least)
                    .zip(Self::count(most))
                    .filter(|&(least, most)| 0 < least && least <= most);
                readable = job.nodes.is_some();
            }
            "mem" | "mem-per-cpu" | "mem-per-gpu" => {
                let per = [Per::Node, Per::Cpu, Per::Gpu]
                    .into_iter()
                    .find(|&per| &JobLine::memory_option(per)[2..] == name);
                job.memory = per.zip(values::memory(value).ok());
                readable = job.memory.is_some() && !value.contains(['.', 'i']);
            }
            "gres" => return self.gres(job, value, program),
            "gpus" | "gpus-per-node" | "gpus-per-task" => {
                let per = [("gpus", Per::Job), ("gpus-per-task", Per::Task)]
                    .into_iter()
                    .find(|(other, _)| *other == name);
                readable = value.contains(',') || gpus(value).is_some();
                if !set_gpus(job, per.map_or(Per::Node, |(_, per)| per), value) {
                    job.unmodelled.push(typed.clone());
                }
            }
            "gres-flags" if value == "enforce-binding" => job.enforces_binding = true,
            "gres-flags" => {
                job.enforces_binding = value.contains("enforce-binding");
                return false;
            }
            "exclusive" => {
                job.exclusive = value.is_empty() || value == "exclusive";
                job.keeps_others_off = !job.exclusive;
                return job.exclusive;
            }
            "constraint" => {
                job.constraint = Constraint::parse(value);
                if job.constraint.is_none() && !value.is_empty() {
                    self.reject(
                        failed("Invalid feature specification"),
                        Rule::InvalidCommand,
                        format!("`{value}` is not a feature expression"),
                    );
                }
            }
            "nodelist" | "exclude" if value.contains('/') => job.unmodelled.push(typed.clone()),
            "nodelist" => {
                job.required_nodes = self.nodes(value, &failed("Invalid node name specified"))
            }
            "exclude" => {
                job.excluded_nodes = self.nodes(value, &failed("Invalid node name specified"))
            }
            "partition" => {
                job.partitions =
                    value.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect();
                job.partitions.iter().for_each(|name| {
                    self.check_partition(name, &failed("Invalid partition name specified"))
                });
            }
            "reservation" if value.contains(',') => job.unmodelled.push(typed.clone()),
            "reservation" => {
                self.check_reservation(value, &failed("Requested reservation is invalid"));
                job.reservation = Some(value.to_owned());
            }
            "time" => {
                job.time_limit = Some(match self.length(value, &invalid) {
                    Length::Of(limit) if limit.0 > 0 => limit,
                    _ => YEAR,
                });
            }
            "begin" | "uid" | "account" | "qos" => {
                match name {
                    "begin" => job.begin = Some(self.time(value, &invalid)),
                    "uid" => job.user = Some(value.to_owned()),
                    "qos" => job.qos = Some(value.to_owned()),
                    _ => job.account = Some(value.to_owned()),
                }
                return false;
            }
            _ => return false,
        }
        if !readable {
            self.reject(
                invalid,
                Rule::InvalidCommand,
                format!("`{typed}` does not give an amount that {program} can read"),
            );
        }
        true
    }

    fn gres(&mut self, job: &mut JobLine, list: &str, program: &str) -> bool {
        let entry = list.trim_start_matches("gres/").trim_start_matches("gres:");
        let amount = entry.strip_prefix("gpu:").or((entry == "gpu").then_some("1"));

        if entry.contains('=') {
            let error = format!("{program}: error: Invalid generic resource (gres) specification");
            self.reject(
                error,
                Rule::InvalidCommand,
                format!("--gres takes colons, as in gpu:h200:4, and not `{list}`"),
            );
        }
        let modelled = list.eq_ignore_ascii_case("none")
            || amount.is_some_and(|amount| set_gpus(job, Per::Node, &with_count(amount)));
        job.unmodelled.extend((!modelled).then(|| format!("--gres={list}")));
        modelled
    }
}

/// `4` or `h200:4`.
fn gpus(text: &str) -> Option<GpuCount> {
    let (kind, count) = text
        .rsplit_once([':', '='])
        .map_or((None, text), |(kind, count)| (Some(kind.to_owned()), count));
    Some(GpuCount {
        kind: GpuType(kind),
        count: values::count(count).ok().filter(|_| !text.contains(','))?,
    })
}

/// What follows `gpu:` may be a type alone, or nothing, and then means one.
pub(super) fn with_count(amount: &str) -> String {
    match gpus(amount) {
        Some(_) => amount.to_owned(),
        None => format!("{amount}:1").trim_start_matches(':').to_owned(),
    }
}

/// Returns false for several types, or for counts of two kinds, which are not modelled.
pub(super) fn set_gpus(job: &mut JobLine, per: Per, amount: &str) -> bool {
    let Some(gpus) =
        gpus(amount).filter(|_| job.gpus.as_ref().is_none_or(|(other, _)| *other == per))
    else {
        return false;
    };
    job.gpus = Some((per, gpus)).filter(|(_, gpus)| gpus.count > 0);
    true
}

/// The words of the `#SBATCH` lines, which end at the script's first command.
fn directives(script: &str) -> Vec<String> {
    let head = script
        .lines()
        .take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    head.filter_map(|line| shlex::split(line.strip_prefix("#SBATCH")?)).flatten().collect()
}
