//! What `sbatch`, `srun` and `salloc` refuse before they ask the controller.

use itertools::Itertools;

use super::dashes;
use super::job_options::{self, JobOption};
use super::reader::Reader;
use crate::cluster::{Release, Rule};
use crate::command::{JobLine, Rejection};

/// Two options that exclude each other.
struct Exclusion {
    options: [&'static str; 2],
    applies: fn(Release) -> bool,
    /// In Slurm's words.
    error: &'static str,
}

const EXCLUSIONS: [Exclusion; 7] = [
    Exclusion {
        options: ["core-spec", "thread-spec"],
        applies: |_| true,
        error: "-S/--core-spec and --thred-spec options are mutually exclusive",
    },
    Exclusion {
        options: ["tres-per-task", "ntasks-per-gpu"],
        applies: Release::refuses_contradictory_job_options,
        error: "--tres-per-task is mutually exclusive with --ntasks-per-gpu",
    },
    Exclusion {
        options: ["gpus-per-task", "ntasks-per-gpu"],
        applies: |_| true,
        error: "--gpus-per-task is mutually exclusive with --ntasks-per-gpu",
    },
    Exclusion {
        options: ["gpus-per-socket", "ntasks-per-gpu"],
        applies: |_| true,
        error: "--gpus-per-socket is mutually exclusive with --ntasks-per-gpu",
    },
    Exclusion {
        options: ["ntasks-per-node", "ntasks-per-gpu"],
        applies: |_| true,
        error: "--ntasks-per-node is mutually exclusive with --ntasks-per-gpu",
    },
    Exclusion {
        options: ["exclusive", "oversubscribe"],
        applies: Release::refuses_contradictory_job_options,
        error: "--exclusive and --oversubscribe options are mutually exclusive",
    },
    Exclusion {
        options: ["cpus-per-task", "cpus-per-gpu"],
        applies: Release::names_clashing_cpu_options,
        error: "--cpus-per-task, --tres-per-task=cpu:#, and --cpus-per-gpu are mutually exclusive",
    },
];

impl Reader<'_> {
    /// Returns the options as they were meant, and the words after them.
    pub(super) fn options<'w>(
        &mut self,
        program: &str,
        words: &'w [String],
        is_script: bool,
    ) -> (Vec<JobOption>, &'w [String]) {
        let mut options: Vec<JobOption> = Vec::new();
        let mut rest = words;
        while let Some((word, after)) = rest.split_first() {
            // A value is the user's own text, so only the option's name is mended.
            let (name, value) = word.split_at(word.find('=').unwrap_or(word.len()));
            let mended = format!("{}{value}", dashes::mended(name));
            let Some(option) = job_options::read(program, &mended, after.first()) else { break };
            if let Some(cause) = dashes::cause(name) {
                let is_wrapped = options.iter().any(|option| option.name == Some("wrap"));
                let error = if word.starts_with("--") {
                    format!("{program}: unrecognized option '{word}'")
                } else if word.starts_with('-') {
                    format!("{program}: invalid option")
                } else if is_script {
                    invalid_directive(word)
                } else if is_wrapped {
                    SCRIPT_BESIDE_WRAP.to_owned()
                } else if program == "sbatch" {
                    format!("sbatch: error: Unable to open file {word}")
                } else {
                    format!("{program}: error: execve(): {word}: No such file or directory")
                };
                self.faults.push(Rejection { error, cause });
            }
            rest = &rest[option.typed.len()..];
            options.push(option);
        }
        (options, rest.strip_prefix(&["--".to_owned()]).unwrap_or(rest))
    }

    /// `stray` are the words of the `#SBATCH` lines from the first that is no option.
    pub(super) fn check_directives(&mut self, job: &mut JobLine, stray: &[String]) {
        match stray.first().map(String::as_str) {
            None => {}
            Some("hetjob" | "packjob") => job.unmodelled.push("a heterogeneous job".into()),
            Some(word) => self.reject(
                invalid_directive(word),
                Rule::InvalidCommand,
                format!("`{word}` in an #SBATCH line is no option"),
            ),
        }
    }

    pub(super) fn check_combinations(
        &mut self,
        program: &str,
        directives: &[JobOption],
        typed: &[JobOption],
        tail: &[String],
    ) {
        let fatal = |error: &str| format!("{program}: fatal: {error}");
        let value = |name: &str| {
            let found = directives.iter().chain(typed).rfind(|option| option.name == Some(name));
            found.map(|option| option.value.as_str())
        };
        let flags = value("gres-flags").unwrap_or_default();
        let release = self.cluster.release;
        if flags.contains("disable-binding") && flags.contains("enforce-binding") {
            let error = format!("{program}: error: Invalid --gres-flags");
            self.reject(error, Rule::InvalidCommand, "binding is both disabled and enforced");
        }
        // Here the command line's choice replaces the script's.
        for options in [directives, typed] {
            let names = options.iter().filter_map(|option| option.name);
            if names
                .filter(|name| matches!(*name, "mem" | "mem-per-cpu" | "mem-per-gpu"))
                .unique()
                .count()
                > 1
            {
                let error =
                    fatal("--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.");
                self.reject(
                    error,
                    Rule::InvalidCommand,
                    "memory is asked for in two ways; keep one",
                );
            }
        }
        let has_gres_gpus = value("gres").is_some_and(|list| {
            list.split(',').any(|entry| entry.trim_start_matches("gres/").starts_with("gpu"))
        });
        if has_gres_gpus
            && value("gpus-per-node").is_some()
            && release.refuses_gpus_per_node_twice()
        {
            let error = fatal("--gpus-per-node and --gres=gpu are mutually exclusive.");
            let advice = "--gres=gpu and --gpus-per-node say the same thing; keep one";
            self.mend(error, Rule::InvalidCommand, advice);
        }
        for Exclusion { options: [one, other], applies, error } in EXCLUSIONS {
            if applies(release) && value(one).is_some() && value(other).is_some() {
                let advice = format!("--{one} and --{other} exclude each other; keep one");
                self.reject(fatal(error), Rule::InvalidCommand, advice);
            }
        }
        if let Some(script) = tail.first().filter(|word| *word != ":" && value("wrap").is_some()) {
            let advice = format!("`{script}` stands beside --wrap, whose command needs quotes");
            self.reject(SCRIPT_BESIDE_WRAP, Rule::InvalidCommand, advice);
        }
    }

    /// Reads `--uid`, which only root may give.
    pub(super) fn submit_as(&mut self, job: &mut JobLine, user: &str, program: &str) {
        if let Some(runner) =
            job.user.as_deref().filter(|runner| job.is_through_sudo && *runner != "root")
        {
            let error = format!("{program}: error: --uid only permitted by root user");
            self.reject(error, Rule::InvalidCommand, format!("{runner} cannot submit as {user}"));
        }
        job.user = Some(user.to_owned());
        job.is_through_sudo = false;
    }
}

const SCRIPT_BESIDE_WRAP: &str = "sbatch: error: Script arguments not permitted with --wrap option";

fn invalid_directive(word: &str) -> String {
    format!("sbatch: error: Invalid directive found in batch script: {word}")
}
