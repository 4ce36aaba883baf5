//! Job lines that can run, as close as possible to the one that cannot.

use itertools::Itertools;

use super::super::{Explanation, Fix, MENDED, SlurmVerdict};
use super::can_run;
use crate::cluster::time::MINUTE;
use crate::cluster::{
    Cluster, Flag, GpuCount, Holding, Megabytes, Node, Partition, Reservation, Rule, Seconds,
};
use crate::command::{Constraint, JobLine, Origin, Per, Script, placeholder_node, update_job};
use crate::controller::job::causes;
use crate::controller::{FitLimit, Submission};
use crate::search::largest;
use crate::wording::{counted, listed};

/// More than this would bury the closest fixes, which come first.
const MAX_FIXES: usize = 4;
/// A shorter time limit leaves this many minutes for the job to be submitted and started.
const START_MARGIN_MINUTES: usize = 5;
/// In a shorter name than this, one other letter is more likely another feature than a slip.
const MIN_MISSPELLED_LENGTH: usize = 4;

pub(super) fn search(
    cluster: &Cluster,
    job: &JobLine,
    explanation: &Explanation,
    has_faults: bool,
) -> Vec<Fix> {
    let Some(&submission) = Submission::all(cluster, job).first() else { return Vec::new() };
    let search = JobFixSearch { cluster, job, submission };
    let cites = |rule: Rule| {
        explanation.causes.iter().chain(&explanation.warnings).any(|cause| cause.rule == rule)
    };
    let is_held_up =
        [Rule::TimeOverlap, Rule::TimeLimitMeetsReservation, Rule::Licenses].into_iter().any(cites)
            || job.id().is_some();
    let mut edits = Vec::from_iter(is_held_up.then(|| search.in_own_reservation()).flatten());
    edits.extend(search.shorter().filter(|_| cites(Rule::TimeLimitMeetsReservation)));
    edits.extend((cites(Rule::GpusPerNode) && job.id().is_none()).then(|| search.on_one_node()));
    if explanation.verdict == SlurmVerdict::Refused {
        edits.extend(search.same_amounts(cites(Rule::SplitCore)));
        edits.extend(search.smaller());
    } else if has_faults {
        edits.insert(0, (MENDED.into(), job.clone()));
    }
    let edited = edits
        .into_iter()
        .filter(|(_, new)| can_run(cluster, new))
        .filter_map(|(summary, new)| search.fix(&summary, &new));
    edited.take(MAX_FIXES).chain(search.placeholder()).collect()
}

struct JobFixSearch<'a> {
    cluster: &'a Cluster,
    job: &'a JobLine,
    submission: Submission<'a>,
}

/// A changed job, after the summary of the change.
type Edit = (String, JobLine);

impl JobFixSearch<'_> {
    fn fix(&self, summary: &str, new: &JobLine) -> Option<Fix> {
        let (command, note) = match &self.job.origin {
            Origin::Queue { id, .. } => (update_job(id, self.job, new)?, ""),
            Origin::Typed { program, script: Script::Read } => (
                new.line(program, self.cluster),
                " The script's #SBATCH lines need the same change.",
            ),
            Origin::Typed { program, .. } => (new.line(program, self.cluster), ""),
        };
        Some(Fix { summary: format!("{summary}.{note}"), commands: vec![command] })
    }

    fn edit(&self, summary: impl Into<String>, change: impl FnOnce(&mut JobLine)) -> Edit {
        let mut new = self.job.clone();
        change(&mut new);
        (summary.into(), new)
    }

    /// Returns edits that keep the job's size. The caller drops those that do not run.
    fn same_amounts(&self, splits_a_core: bool) -> Vec<Edit> {
        let job = self.job;
        let submission = &self.submission;
        let mut edits = Vec::new();
        let lacks_for_sockets =
            |node| submission.cores_of_paid_sockets(&self.cluster.nodes[node]).is_some();
        let is_wrong_unit = submission.is_exclusive()
            || splits_a_core
            || submission.partition.nodes.iter().any(lacks_for_sockets);
        if let Some((Per::Cpu, each)) = submission.memory().filter(|_| is_wrong_unit) {
            let meant = each.times(submission.tasks_per_node() * job.cpus_per_task.unwrap_or(1));
            edits.push(self.edit(
                format!("Ask for memory by the node, {meant} for the CPUs that it uses"),
                |new| new.memory = Some((Per::Node, meant)),
            ));
            edits.extend(submission.is_exclusive().then(|| {
                self.edit("Ask for all of the node's memory", |new| {
                    new.memory = Some((Per::Node, Megabytes(0)))
                })
            }));
        }
        if job.exclusive {
            let is_capped = submission.partition.limits.cpus_per_node.is_some();
            let by_user = job.reservation.is_none()
                && !(is_capped && submission.cluster.release.caps_any_exclusive());
            edits.push(self.edit(
                if by_user {
                    "Keep only other users off the node"
                } else {
                    "Leave out --exclusive"
                },
                |new| {
                    new.exclusive = false;
                    new.keeps_others_off = by_user;
                    new.rest.splice(..0, by_user.then(|| "--exclusive=user".to_owned()));
                },
            ));
        }
        edits.extend(job.enforces_binding.then(|| {
            self.edit(
                "Leave out enforce-binding, so that CPUs come from other sockets too",
                |new| new.enforces_binding = false,
            )
        }));
        edits.extend(job.tasks_per_socket.map(|_| {
            self.edit("Leave out --ntasks-per-socket", |new| new.tasks_per_socket = None)
        }));
        edits.extend(self.other_feature());
        let is_open = |other: &&Partition| {
            Submission { partition: other, ..*submission }.check().doubts.len()
                <= submission.check().doubts.len()
        };
        let others = self
            .cluster
            .partitions
            .iter()
            .filter(|other| other.name != submission.partition.name)
            .filter(is_open);
        let others = others.sorted_by_key(|other| (other.is_hidden, !other.is_open_to_all()));
        let mut others = others.map(|other| {
            self.edit(format!("Send it to partition {}", other.name), |new| {
                new.partitions = vec![other.name.clone()]
            })
        });
        edits.extend(others.find(|(_, new)| can_run(self.cluster, new)));
        edits.extend(self.other_credentials());
        let is_listed = !job.required_nodes.is_empty() || !job.excluded_nodes.is_empty();
        edits.extend(is_listed.then(|| {
            self.edit("Let Slurm choose the nodes", |new| {
                new.required_nodes.clear();
                new.excluded_nodes.clear();
            })
        }));
        edits.extend(
            job.reservation.as_ref().map(|name| {
                self.edit(format!("Run it outside {name}"), |new| new.reservation = None)
            }),
        );
        edits
    }

    /// An active reservation that its user may use, and in which nothing holds the job up.
    fn in_own_reservation(&self) -> Option<Edit> {
        let Submission { cluster, job, partition } = self.submission;
        let limits = [FitLimit::LASTING, &[FitLimit::NextReservations]].concat();
        // Root may use any, which is no reason to send its jobs into other people's.
        let is_meant_for_it = |own: &Reservation| {
            job.user.as_deref() != Some("root")
                || own.access.users.iter().any(|user| user == "root")
        };
        let open = cluster.reservations.iter().filter(|own| {
            job.reservation.is_none()
                && !job.is_held()
                && (!own.has(Flag::Magnetic) || !self.submission.fits(&limits))
                && (!own.nodes.is_empty()
                    || own.licenses().keys().any(|name| job.licenses.contains_key(name)))
                && own.schedule.covers(cluster.now(), &cluster.clock)
                && is_meant_for_it(own)
                && self.submission.may_use(own) == Some(true)
        });
        let mut edits = open.map(|own| {
            let end = own.current(&cluster.clock).end;
            let cut_off = (end < self.submission.schedule().end)
                .then(|| format!(". It is killed when that ends, {}", cluster.clock.say(end)));
            let summary = format!(
                "Add --reservation={}, which {} may use{}",
                own.name,
                self.submission.who(),
                cut_off.unwrap_or_default()
            );
            self.edit(summary, |new| {
                new.reservation = Some(own.name.clone());
                if new.partitions.is_empty()
                    && own.partition.as_ref().is_some_and(|name| *name != partition.name)
                {
                    new.partitions = vec![partition.name.clone()];
                }
            })
        });
        edits.find(|(_, new)| Submission::all(cluster, new).iter().any(|one| one.fits(&limits)))
    }

    /// Keeps a job that would spill over to one node, and so to the GPUs that it names.
    fn on_one_node(&self) -> Edit {
        let summary = if self.job.enforces_binding {
            "Keep it on one node, with CPUs from other sockets too"
        } else {
            "Keep it on one node"
        };
        self.edit(summary, |new| {
            new.nodes = Some((1, 1));
            new.enforces_binding = false;
        })
    }

    /// Another of its user's accounts or QOS.
    fn other_credentials(&self) -> Option<Edit> {
        let is_typed = matches!(self.job.origin, Origin::Typed { .. });
        let new = self
            .submission
            .other_credentials()
            .into_iter()
            .find(|new| is_typed && can_run(self.cluster, new))?;
        let options = [("account", &new.account), ("QOS", &new.qos)];
        let named = options
            .into_iter()
            .filter_map(|(what, name)| Some(format!("{what} {}", name.as_ref()?)));
        Some((format!("Submit it with {}", listed(named)), new))
    }

    /// Corrects a feature that is one letter away from exactly one that exists.
    fn other_feature(&self) -> Option<Edit> {
        let absent =
            causes::absent_features(self.cluster, self.job).into_iter().exactly_one().ok()?;
        let known = self.cluster.nodes.iter().flat_map(|node| &node.features).unique();
        let meant = known
            .filter(|name| {
                absent.len() >= MIN_MISSPELLED_LENGTH
                    && strsim::damerau_levenshtein(&name.to_lowercase(), &absent.to_lowercase())
                        <= 1
            })
            .exactly_one()
            .ok()?;
        let constraint =
            Constraint::parse(&self.job.constraint.as_ref()?.to_string().replace(absent, meant));
        Some(self.edit(format!("If the feature {meant} was meant, ask for that"), |new| {
            new.constraint = constraint
        }))
    }

    /// Returns, for each of the job's amounts, the edit to the most of it that runs.
    fn smaller(&self) -> Vec<Edit> {
        let job = self.job;
        let most = |asked: Option<usize>,
                    summary: &dyn Fn(usize) -> String,
                    set: &dyn Fn(&mut JobLine, usize)| {
            let count = largest(asked?.checked_sub(1)?, |count| {
                can_run(self.cluster, &self.edit("", |new| set(new, count)).1)
            })?;
            Some(self.edit(summary(count), |new| set(new, count)))
        };
        let memory = self.submission.memory().and_then(|(per, size)| {
            let summary = |count: usize| {
                format!("Ask for {}={count}, the most that runs", JobLine::memory_option(per))
            };
            most(Some(size.0 as usize), &summary, &|new, count| {
                new.memory = Some((per, Megabytes(count as u64)))
            })
        });
        let fewer = |noun: &'static str, place: &'static str| {
            move |count: usize| format!("Ask for {}{place}", counted(count, noun))
        };
        let gpus = job.gpus.as_ref().and_then(|(per, gpus)| {
            most(Some(gpus.count), &fewer("GPU", ""), &|new, count| {
                new.gpus = Some((*per, GpuCount { count, ..gpus.clone() }))
            })
        });
        let time =
            self.submission.partition.limits.max_time.filter(|&most| job.time_limit > Some(most));
        let edits = [
            time.map(|most| {
                self.edit(format!("Ask for {most}, the partition's limit"), |new| {
                    new.time_limit = Some(most)
                })
            }),
            memory,
            most(job.cpus_per_task, &fewer("CPU", " for each task"), &|new, count| {
                new.cpus_per_task = Some(count);
                new.cpus_per_node = None;
            }),
            most(job.cpus_per_gpu, &fewer("CPU", " for each GPU"), &|new, count| {
                new.cpus_per_gpu = Some(count)
            }),
            most(
                job.tasks_per_node.filter(|_| job.tasks.is_none()),
                &fewer("task", " on each node"),
                &|new, count| new.tasks_per_node = Some(count),
            ),
            most(
                job.tasks.filter(|_| job.tasks_per_node.is_none()),
                &fewer("task", ""),
                &|new, count| new.tasks = Some(count),
            ),
            gpus,
            most(job.nodes.map(|(least, _)| least), &fewer("node", ""), &|new, count| {
                new.nodes = Some((count, count))
            }),
        ];
        edits.into_iter().flatten().collect()
    }

    /// The longest limit with which it ends before the reservations in its way, less a margin for
    /// getting it started.
    fn shorter(&self) -> Option<Edit> {
        let margin = START_MARGIN_MINUTES;
        let with = |minutes: usize| {
            self.edit("", |new| new.time_limit = Some(Seconds(minutes as i64 * MINUTE.0))).1
        };
        let limits = [FitLimit::LASTING, &[FitLimit::NextReservations]].concat();
        let fits = |minutes: usize| {
            Submission::all(self.cluster, &with(minutes))
                .iter()
                .any(|submission| submission.fits(&limits))
        };
        let minutes = largest((self.submission.time_limit().0 / MINUTE.0) as usize, fits)?
            .checked_sub(margin)
            .filter(|&minutes| minutes > 0)?;
        let limit = Seconds(minutes as i64 * MINUTE.0);
        Some((
            format!("Ask for {limit}, which ends in time if it starts within {margin} minutes"),
            with(minutes),
        ))
    }

    /// A node record that lets the job wait until a real one registers under its name (rule
    /// `absent-feature`).
    fn placeholder(&self) -> Option<Fix> {
        let cluster = self.cluster;
        let job = self.job;
        let submission = &self.submission;
        let Origin::Typed { program, .. } = job.origin else { return None };
        // A partition takes a new node only if it has `Nodes=ALL`. GPUs would need their lines in
        // gres.conf first.
        let is_enough =
            submission.partition.nodes.len() == cluster.nodes.len() && job.gpus.is_none();
        if causes::absent_features(cluster, job).is_empty()
            || cluster.settings.all_nodes_listed
            || !is_enough
            || submission.node_range().0 > 1
        {
            return None;
        }
        let name = (1..)
            .map(|number| format!("dyn{number:02}"))
            .find(|name| cluster.nodes.find(name).is_none())?;
        let features = job
            .constraint
            .iter()
            .flat_map(Constraint::names)
            .unique()
            .map(str::to_owned)
            .collect_vec();
        let like = cluster.nodes.iter().sorted_by_key(|node| node.cpus).find_map(|model| {
            let node = Node {
                name: name.clone(),
                features: features.clone(),
                gpus: Vec::new(),
                ..model.clone()
            };
            let capacity = submission.capacity_in(
                &node,
                Holding { cores: node.all_cores(), gpus: node.all_gpus() },
                FitLimit::LASTING,
            )?;
            (capacity.tasks >= submission.tasks()).then_some((node, &model.name))
        });
        let (node, model) = like?;
        let summary = format!(
            "Make the job wait for a dynamic node {name}. The placeholder is sized like {model}; \
             give it the name and size of the node that will come."
        );
        Some(Fix {
            summary,
            commands: placeholder_node(&node)
                .into_iter()
                .chain([job.line(program, cluster)])
                .collect(),
        })
    }
}
