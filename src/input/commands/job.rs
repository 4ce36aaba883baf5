//! What an `sbatch`, `srun` or `salloc` line asks for.

use super::job_options::JobOption;
use super::job_resources::{gpus, set_gpus};
use super::reader::Reader;
use super::shell::Words;
use crate::cluster::time::YEAR;
use crate::cluster::{Rule, Seconds};
use crate::command::{Constraint, JobLine, Length, Origin, Per, Script, submission_failed};
use crate::input::{Source, values};

/// Options that can decide whether a job fits, in ways that are not modelled.
const UNMODELLED: &str = "bb bbf cluster-constraint clusters contiguous core-spec \
                          cores-per-socket extra-node-info gpus-per-socket jobid \
                          nodefile ntasks-per-gpu overcommit segment sockets-per-node thread-spec \
                          tmp tres-per-task";

impl Reader<'_> {
    pub(super) fn job(
        &mut self,
        program: &'static str,
        words: &Words,
        open: impl Fn(&str) -> Option<Source>,
    ) -> JobLine {
        let (typed, tail) = self.options(program, &words.arguments, false);
        let path = tail.first().filter(|path| program == "sbatch" && *path != "-");
        let source = words.script.clone().or_else(|| path.and_then(|path| open(path)));
        let script = match (&source, path) {
            (Some(_), _) => Script::Read,
            (None, Some(path)) => Script::Missing(path.clone()),
            (None, None) => Script::None,
        };
        let mut job = JobLine {
            origin: Origin::Typed { program, script },
            user: words.runner().map(str::to_owned),
            is_through_sudo: words.runner().is_some(),
            ..JobLine::default()
        };
        let in_script = source.map(|source| directives(&source.text)).unwrap_or_default();
        let (directives, stray) = self.options(program, &in_script, true);
        self.check_directives(&mut job, stray);
        self.check_combinations(program, &directives, &typed, tail);
        // The command line overrides the script.
        for options in [&directives, &typed] {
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
        self.check_gres(&job, program);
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
            "licenses" => return self.licenses(job, value, program),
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
            "reservation" => {
                for name in value.split(',').filter(|name| !name.is_empty()) {
                    self.check_reservation(name, &failed("Requested reservation is invalid"));
                }
                job.reservation = Some(value.to_owned()).filter(|list| !list.is_empty());
            }
            "time" => {
                job.time_limit = Some(match self.length(value, &invalid) {
                    Length::Of(limit) if limit.0 > 0 => limit,
                    _ => YEAR,
                });
            }
            "account" => job.account = Some(value.to_owned()),
            "qos" => job.qos = Some(value.to_owned()),
            "begin" => {
                job.begin = Some(self.time(value, &invalid));
                return false;
            }
            "signal" => {
                let (kinds, signal) = value.split_once(':').unwrap_or(("", value));
                let lead = signal.split_once('@').map_or(Some(60), |(_, lead)| lead.parse().ok());
                job.yields_within = lead.filter(|_| kinds.contains(['R', 'r'])).map(Seconds);
                return false;
            }
            "uid" => {
                self.submit_as(job, value, program);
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
}

/// The words of the `#SBATCH` lines, which end at the script's first command.
fn directives(script: &str) -> Vec<String> {
    let head = script
        .lines()
        .take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    head.filter_map(|line| shlex::split(line.strip_prefix("#SBATCH")?)).flatten().collect()
}
