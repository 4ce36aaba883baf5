//! The limits of a job's QOS and association that no waiting gets past (rule `accounting-limits`).

use itertools::Itertools;

use super::Submission;
use super::bars::{Bar, Said};
use crate::cluster::{GpuType, JobLimits, Qos, Rule, Seconds, TresAmounts};
use crate::command::Per;

const VIOLATION: &str =
    "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";

/// One set of limits, and whose it is.
struct Holder<'a> {
    limits: &'a JobLimits,
    qos: Option<&'a Qos>,
    /// Such as `QOS normal`.
    name: String,
}

/// One kind of limit on resources.
struct Kind {
    key: &'static str,
    amounts: fn(&JobLimits) -> &TresAmounts,
    is_per_node: bool,
    /// What stands before and after the resource in a pending job's reason.
    reason: [&'static str; 2],
}

const KINDS: [Kind; 6] = [
    Kind {
        key: "MaxTRES",
        amounts: |limits| &limits.per_job,
        is_per_node: false,
        reason: ["Max", "PerJob"],
    },
    Kind {
        key: "MaxTRESPerNode",
        amounts: |limits| &limits.per_node,
        is_per_node: true,
        reason: ["Max", "PerNode"],
    },
    Kind {
        key: "MaxTRESPerUser",
        amounts: |limits| &limits.per_user,
        is_per_node: false,
        reason: ["Max", "PerUser"],
    },
    Kind {
        key: "MaxTRESPerAccount",
        amounts: |limits| &limits.per_account,
        is_per_node: false,
        reason: ["Max", "PerAccount"],
    },
    Kind {
        key: "GrpTRES",
        amounts: |limits| &limits.group,
        is_per_node: false,
        reason: ["Grp", ""],
    },
    Kind {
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

    /// In the order in which they stand over each other: the first that sets a limit decides.
    fn holders(&self) -> Vec<Holder<'a>> {
        if !self.cluster.settings.enforces_limits() {
            return Vec::new();
        }
        let mut both = [self.partition_qos(), self.qos()];
        if self.qos().is_some_and(|qos| qos.has_flag("overpartqos")) {
            both.reverse();
        }
        let of_qos = |qos: &'a Qos| Holder {
            limits: &qos.limits,
            qos: Some(qos),
            name: format!("QOS {}", qos.name),
        };
        let own = self.association().filter(|row| row.user.is_some());
        let own = own.map(|row| Holder {
            limits: &row.limits,
            qos: None,
            name: format!("the association of {}", self.who()),
        });
        let accounts =
            self.account().into_iter().flat_map(|account| self.cluster.accounting.lineage(account));
        let accounts = accounts.map(|row| Holder {
            limits: &row.limits,
            qos: None,
            name: format!("account {}", row.account),
        });
        both.into_iter().flatten().map(of_qos).chain(own).chain(accounts).collect()
    }

    /// The longest time limit that it may have, and the setting that says so.
    pub fn longest_time(&self) -> Option<(Seconds, String)> {
        let of_holder = |holder: Holder<'_>| {
            Some((holder.limits.max_wall?, format!("MaxWall of {}", holder.name)))
        };
        let wall = self.holders().into_iter().find_map(of_holder);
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
        let holders = self.holders();
        let mut bars = Vec::new();
        let mut bar = |holder: &Holder<'_>, reason: String, fact: String| {
            let rejects = holders
                .iter()
                .filter_map(|holder| holder.qos)
                .any(|qos| qos.has_flag("denyonlimit"));
            let source = if holder.qos.is_some() { "QOS" } else { "Assoc" };
            let said = if rejects {
                Said::Error(VIOLATION)
            } else {
                Said::Reason(format!("{source}{reason}"))
            };
            bars.push(Bar::lasting(Rule::AccountingLimits.says(fact), said));
        };
        for kind in KINDS.iter().filter(|_| !holders.is_empty()) {
            let amounts = self.amounts(kind.is_per_node);
            let limited = holders.iter().flat_map(|holder| {
                (kind.amounts)(holder.limits).iter().map(move |limit| (holder, limit))
            });
            // An account's GrpTRES binds all below it, where its other limits are only their
            // defaults.
            let is_summed = |holder: &Holder<'_>| kind.key == "GrpTRES" && holder.qos.is_none();
            let mut decided = Vec::new();
            for (holder, (name, &limit)) in limited {
                if decided.contains(&name) {
                    continue;
                }
                decided.extend((!is_summed(holder)).then_some(name));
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
                        holder.name, kind.key
                    );
                    bar(holder, reason, fact);
                }
            }
        }
        if let Some((holder, key)) =
            holders.iter().find_map(|holder| Some((holder, holder.limits.allows_no_job?)))
        {
            bar(holder, format!("{key}Limit"), format!("{} has {key}=0.", holder.name));
        }
        let wall = holders.iter().find_map(|holder| Some((holder, holder.limits.max_wall?)));
        if let Some(((holder, most), asked)) =
            wall.zip(self.job.time_limit).filter(|((_, most), asked)| asked > most)
        {
            let fact =
                format!("its time limit is {asked}, and {} has MaxWall={most}.", holder.name);
            bar(holder, "MaxWallDurationPerJobLimit".into(), fact);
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
