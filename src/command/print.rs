//! Commands as shell lines.

use itertools::Itertools;

use super::{Amount, Command, Create, Spelling, Update, Upkeep};
use crate::cluster::{Cluster, Flag, Recurrence, Time};

/// One shell word that stands for exactly `text`.
pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Quoted only if a shell could read it differently, so that lines look as admins type them.
pub(crate) fn word(text: &str) -> String {
    let plain = text
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "_-.,:/=".contains(character));
    if plain && !text.is_empty() { text.to_owned() } else { quote(text) }
}

pub(crate) fn pair(key: &str, value: &str) -> String {
    format!("{key}={}", word(value))
}

impl Command {
    pub fn line(&self, cluster: &Cluster) -> String {
        let words = match self {
            Self::Create(create) => {
                let line = format!("scontrol {}", create.words(cluster).join(" "));
                let spelling = create
                    .amount
                    .as_ref()
                    .filter(|amount| amount.gpus.is_some())
                    .map(|amount| amount.spelling);
                return despite_crash(line, Some(&create.name), spelling, cluster);
            }
            Self::Update(update) => update.words(cluster),
            Self::Delete(name) => vec!["delete".into(), pair("ReservationName", name)],
            Self::CreateScratchPartition { name, oversubscribed, cpus_per_gpu, topology } => {
                let defaults = format!(
                    "Hidden=YES DefMemPerCPU=1 \
                     JobDefaults=DefCpuPerGPU={cpus_per_gpu},DefMemPerGPU=1"
                );
                let sharing = if *oversubscribed { " OverSubscribe=FORCE" } else { "" };
                let mut words = vec![
                    "create".into(),
                    pair("PartitionName", name),
                    format!("{defaults}{sharing}"),
                ];
                words.extend(topology.as_deref().map(|topology| pair("Topology", topology)));
                words
            }
            Self::DeletePartition(name) => vec!["delete".into(), pair("PartitionName", name)],
            Self::Resume(nodes) => {
                let nodes = cluster.nodes.hostlist(nodes.iter().copied());
                vec!["update".into(), pair("NodeName", &nodes), "State=RESUME".into()]
            }
            Self::Upkeep(upkeep) => return upkeep.line(cluster),
            Self::Line(line) => return line.clone(),
            Self::AwaitResponse(nodes) => {
                let nodes = quote(&cluster.nodes.hostlist(nodes.iter().copied()));
                let silent = format!("scontrol show node {nodes} | grep -q NOT_RESPONDING");
                return format!("for _ in $(seq 120); do {silent} || break; sleep 1; done");
            }
        };
        format!("scontrol {}", words.join(" "))
    }
}

/// What follows a `create` whose exit status says nothing.
pub(crate) const OR_READ_BACK: &str = " || scontrol show reservation ";

/// Where `scontrol` crashes after such a line, the line succeeds if the reservation is there (rule
/// `scontrol-crashes`).
pub(super) fn despite_crash(
    line: String,
    name: Option<&str>,
    spelling: Option<Spelling>,
    cluster: &Cluster,
) -> String {
    let crashes =
        spelling == Some(Spelling::PerNode) && cluster.release.crashes_after_tres_per_node();
    match name.filter(|_| crashes) {
        Some(name) => format!("{line}{OR_READ_BACK}{}", word(name)),
        None => line,
    }
}

/// `scontrol` reads calendar times in its caller's zone, so only epoch seconds mean the same
/// everywhere.
pub(super) fn time(time: Time, cluster: &Cluster) -> String {
    if time == cluster.now() { "now".into() } else { format!("uts{}", time.epoch()) }
}

pub(super) fn flag_list(
    flags: impl Iterator<Item = Flag>,
    recurrences: impl IntoIterator<Item = Recurrence>,
) -> String {
    let recurrences = recurrences.into_iter().map(|recurrence| recurrence.name().to_uppercase());
    flags.map(|flag| flag.name().to_owned()).chain(recurrences).join(",")
}

fn flags(flags: impl Iterator<Item = Flag>, recurrence: Option<Recurrence>) -> Option<String> {
    Some(flag_list(flags, recurrence))
        .filter(|list| !list.is_empty())
        .map(|list| pair("Flags", &list))
}

impl Create {
    fn words(&self, cluster: &Cluster) -> Vec<String> {
        let mut words = vec!["create reservation".into(), pair("ReservationName", &self.name)];
        for (key, (_, names)) in
            ["Users", "Accounts", "Groups"].into_iter().zip(self.access.lists())
        {
            words.extend((!names.is_empty()).then(|| pair(key, &names.join(","))));
        }
        if self.leaves_choice_of_nodes() {
            words.push(pair("NodeCnt", &self.nodes.len().to_string()));
        } else if !self.nodes.is_empty() {
            words.push(pair("Nodes", &cluster.nodes.hostlist(self.nodes.iter().copied())));
        }
        words.extend(self.partition.as_deref().map(|name| pair("Partition", name)));
        if self.flags.contains(&Flag::TimeFloat) {
            words.push(format!("StartTime=now+{}", self.schedule.start.since(cluster.now()).0));
        } else {
            words.push(pair("StartTime", &time(self.schedule.start, cluster)));
        }
        if self.settings.iter().all(|(key, _)| *key != "Duration") {
            words.push(pair("EndTime", &time(self.schedule.end, cluster)));
        }
        words.extend(self.settings.iter().map(|(key, value)| pair(key, value)));
        words.extend(self.amount.iter().flat_map(|amount| amount.words(self.nodes.len(), cluster)));
        words.extend(flags(self.flags.iter().copied(), self.schedule.recurrence));
        words.extend(self.comment.map(|_| pair("Comment", &self.label.text(self.comment))));
        words
    }
}

impl Amount {
    fn words(&self, nodes: usize, cluster: &Cluster) -> Vec<String> {
        let release = cluster.release;
        let is_total = !release.has_cores_per_node();
        let is_per_node = self.gpus.is_none() || self.spelling == Spelling::PerNode;
        let cores = if is_total && is_per_node { self.cores * nodes } else { self.cores };
        let Some(gpus) = &self.gpus else {
            // A lone `CoreCnt` over several nodes is a total, split unevenly (rules `multi-node`,
            // `cores-only`).
            return vec![if release.lists_core_counts() {
                format!("CoreCnt={}", std::iter::repeat_n(self.cores, nodes).join(","))
            } else if nodes > 1 && !is_total {
                format!("TRESPerNode=cpu={cores}")
            } else {
                format!("CoreCnt={cores}")
            }];
        };
        // Older releases keep untyped jobs off only if the untyped twin is written out (rule
        // `typed-and-untyped`).
        let twin =
            if gpus.kind.is_named() { format!(",gres/gpu={}", gpus.count) } else { String::new() };
        let key = self.spelling.key();
        let shards = self
            .shards
            .iter()
            .flat_map(|shards| shards.names.iter().map(|name| format!(",{name}={}", shards.count)));
        let tres = format!("{}={}{twin}{}", gpus.kind.tres(), gpus.count, shards.format(""));
        vec![pair(key, &tres), format!("CoreCnt={cores}")]
    }
}

impl Update {
    fn words(&self, cluster: &Cluster) -> Vec<String> {
        let mut words = vec!["update".into(), pair("ReservationName", &self.name)];
        words.extend(self.start.map(|start| pair("StartTime", &time(start, cluster))));
        words.extend(self.end.map(|end| pair("EndTime", &time(end, cluster))));
        words.extend(self.partition.as_deref().map(|name| pair("Partition", name)));
        let added = [Flag::IgnoreJobs].into_iter().chain(self.magnetic.then_some(Flag::Magnetic));
        words.extend(flags(added.chain(self.overlaps.then_some(Flag::Overlap)), self.recurrence));
        words.extend(self.comment.as_deref().map(|comment| pair("Comment", comment)));
        words
    }
}

impl Upkeep {
    fn line(&self, cluster: &Cluster) -> String {
        match self {
            Self::Amend(line) => line.update_line(cluster),
            Self::MoveEnd { update, .. } => Command::Update(update.clone()).line(cluster),
            Self::Fence { name, nodes } => format!(
                "scontrol create reservation {} Users=root {} StartTime=now Duration={} \
                 Flags=OVERLAP,IGNORE_JOBS",
                pair("ReservationName", name),
                pair("Nodes", &cluster.nodes.hostlist(nodes.iter().copied())),
                Self::FENCE_LASTS,
            ),
            Self::MoveJobs { jobs, to } => {
                let to = if to.is_empty() {
                    "ReservationName=".into()
                } else {
                    pair("ReservationName", to)
                };
                format!("scontrol update {} {to}", pair("JobId", &jobs.join(",")))
            }
            Self::Retire(name) => Command::Delete(name.clone()).line(cluster),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_word_comes_back_unchanged() {
        for text in ["a b", "it's", "$(id)", "`id`", "two\nlines", "\\", "*", ""] {
            assert_eq!(shlex::split(&quote(text)).unwrap(), [text]);
            assert_eq!(shlex::split(&pair("Key", text)).unwrap(), [format!("Key={text}")]);
        }
    }
}
