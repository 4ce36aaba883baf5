//! The limits of a job's QOS and association that no waiting gets past (rule `accounting-limits`).

use itertools::Itertools;

use super::Submission;
use super::bars::{Bar, Response};
use crate::cluster::{GpuType, JobLimits, Qos, Rule, Seconds, TresAmounts};
use crate::command::Per;

const VIOLATION: &str =
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";

/// One set of limits, and whose it is.
struct LimitSource<'a> {
    limits: &'a JobLimits,
    qos: Option<&'a Qos>,
    /// Such as `QOS normal`.
    name: String,
}

/// One kind of limit on resources.
struct TresLimit {
    key: &'static str,
    amounts: fn(&JobLimits) -> &TresAmounts,
    is_per_node: bool,
    /// What stands before and after the resource in a pending job's reason.
    reason: [&'static str; 2],
}

const TRES_LIMITS: [TresLimit; 6] = [
    TresLimit {
        key: "MaxTRES",
        amounts: |limits| &limits.per_job,
        is_per_node: false,
        reason: ["Max", "PerJob"],
    },
    TresLimit {
        key: "MaxTRESPerNode",
        amounts: |limits| &limits.per_node,
        is_per_node: true,
        reason: ["Max", "PerNode"],
    },
    TresLimit {
        key: "MaxTRESPerUser",
        amounts: |limits| &limits.per_user,
        is_per_node: false,
        reason: ["Max", "PerUser"],
    },
    TresLimit {
        key: "MaxTRESPerAccount",
        amounts: |limits| &limits.per_account,
        is_per_node: false,
        reason: ["Max", "PerAccount"],
    },
    TresLimit {
        key: "GrpTRES",
        amounts: |limits| &limits.group,
        is_per_node: false,
        reason: ["Grp", ""],
    },
    TresLimit {
        key: "MinTRES",
        amounts: |limits| &limits.least_per_job,
        is_per_node: false,
        reason: ["Min", ""],
    },
];

impl<'a> Submission<'a> {
    pub fn partition_qos(&self) -> Option<&'a Qos> {
        self.cluster.accounting.find_qos(self.partition.qos.as_deref()?)
    }

    /// Returns the limits in order of precedence, so the first that sets a limit decides.
    fn sources(&self) -> Vec<LimitSource<'a>> {
        if !self.cluster.settings.enforces_limits() {
            return Vec::new();
        }
        let mut both = [self.partition_qos(), self.qos()];
        if self.qos().is_some_and(|qos| qos.has_flag("overpartqos")) {
            both.reverse();
        }
        let of_qos = |qos: &'a Qos| LimitSource {
            limits: &qos.limits,
            qos: Some(qos),
            name: format!("QOS {}", qos.name),
        };
        let own = self.association().filter(|row| row.user.is_some());
        let own = own.map(|row| LimitSource {
            limits: &row.limits,
            qos: None,
            name: format!("the association of {}", self.who()),
        });
        let accounts =
            self.account().into_iter().flat_map(|account| self.cluster.accounting.lineage(account));
        let accounts = accounts.map(|row| LimitSource {
            limits: &row.limits,
            qos: None,
            name: format!("account {}", row.account),
        });
        both.into_iter().flatten().map(of_qos).chain(own).chain(accounts).collect()
    }

    /// The longest time limit that it may have, and the setting that says so.
    pub fn longest_time(&self) -> Option<(Seconds, String)> {
        let wall_of = |source: LimitSource<'_>| {
            Some((source.limits.max_wall?, format!("MaxWall of {}", source.name)))
        };
        let wall = self.sources().into_iter().find_map(wall_of);
        let own = self
            .partition
            .limits
            .max_time
            .map(|most| (most, format!("MaxTime of partition {}", self.partition.name)));
        own.into_iter().chain(wall).min()
    }

    /// The least that it takes of each resource, in all or on each node.
    fn amounts(&self, is_per_node: bool) -> Vec<(String, u64)> {
        let nodes = if is_per_node { 1 } else { self.node_range().0 };
        let tasks = if is_per_node { self.tasks_per_node() } else { self.tasks() };
        let mut amounts =
            vec![("cpu".to_owned(), tasks * self.cpus_per_task()), ("node".to_owned(), nodes)];
        amounts.extend(
            self.memory_per_node().map(|memory| ("mem".to_owned(), memory.times(nodes).0 as usize)),
        );
        if let Some((per, gpus)) = &self.job.gpus {
            let count = match per {
                Per::Job if is_per_node => gpus.count.div_ceil(self.node_range().1),
                Per::Job => gpus.count,
                Per::Task => gpus.count * tasks,
                _ => gpus.count * nodes,
            };
            let names = [gpus.kind.tres().to_lowercase(), GpuType(None).tres()];
            amounts.extend(names.into_iter().dedup().map(|name| (name, count)));
        }
        amounts.into_iter().map(|(name, amount)| (name, amount as u64)).collect()
    }

    pub(super) fn accounting_bars(&self) -> Vec<Bar> {
        let sources = self.sources();
        let mut bars = Vec::new();
        let mut bar = |source: &LimitSource<'_>, reason: String, fact: String| {
            let rejects = sources
                .iter()
                .filter_map(|source| source.qos)
                .any(|qos| qos.has_flag("denyonlimit"));
            let prefix = if source.qos.is_some() { "QOS" } else { "Assoc" };
            let response = if rejects {
                Response::Error(VIOLATION)
            } else {
                Response::Reason(format!("{prefix}{reason}"))
            };
            bars.push(Bar::lasting(Rule::AccountingLimits.says(fact), response));
        };
        for kind in TRES_LIMITS.iter().filter(|_| !sources.is_empty()) {
            let amounts = self.amounts(kind.is_per_node);
            let limited = sources.iter().flat_map(|source| {
                (kind.amounts)(source.limits).iter().map(move |limit| (source, limit))
            });
            // An account's GrpTRES binds all below it, where its other limits are only their
            // defaults.
            let is_summed =
                |source: &LimitSource<'_>| kind.key == "GrpTRES" && source.qos.is_none();
            let mut decided = Vec::new();
            for (source, (name, &limit)) in limited {
                if decided.contains(&name) {
                    continue;
                }
                decided.extend((!is_summed(source)).then_some(name));
                let asked =
                    amounts.iter().find(|(other, _)| other == name).map(|(_, amount)| *amount);
                let asked = asked.or(name.starts_with("gres/gpu").then_some(0));
                let breaks = |&asked: &u64| {
                    if kind.key == "MinTRES" { asked < limit } else { asked > limit }
                };
                if let Some(asked) = asked.filter(breaks) {
                    let reason =
                        format!("{}{}{}", kind.reason[0], resource_word(name), kind.reason[1]);
                    let fact = format!(
                        "it needs {name}={asked}, and {} has {}={name}={limit}.",
                        source.name, kind.key
                    );
                    bar(source, reason, fact);
                }
            }
        }
        if let Some((source, key)) =
            sources.iter().find_map(|source| Some((source, source.limits.allows_no_job?)))
        {
            bar(source, format!("{key}Limit"), format!("{} has {key}=0.", source.name));
        }
        let wall = sources.iter().find_map(|source| Some((source, source.limits.max_wall?)));
        if let Some(((source, most), asked)) =
            wall.zip(self.job.time_limit).filter(|((_, most), asked)| asked > most)
        {
            let fact =
                format!("its time limit is {asked}, and {} has MaxWall={most}.", source.name);
            bar(source, "MaxWallDurationPerJobLimit".into(), fact);
        }
        bars
    }

    /// The QOS of its partition, if that has a `GrpTRES` on something that it needs, which others'
    /// jobs use up too.
    pub fn shared_quota(&self) -> Option<&'a Qos> {
        let needs = self.amounts(false);
        let is_limited =
            |qos: &&Qos| needs.iter().any(|(name, _)| qos.limits.group.contains_key(name));
        self.partition_qos().filter(|_| self.cluster.settings.enforces_limits()).filter(is_limited)
    }
}

fn resource_word(name: &str) -> &'static str {
    match name {
        "cpu" => "Cpu",
        "mem" => "Memory",
        "node" => "Node",
        _ => "GRES",
    }
}
