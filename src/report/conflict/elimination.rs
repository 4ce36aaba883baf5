//! A conflict over many nodes, told by how many are left at each step.

use itertools::Itertools;

use super::{Wording, size};
use crate::cluster::time::SECOND;
use crate::cluster::{Job, Megabytes};
use crate::plan::Part;
use crate::plan::conflict::Need;
use crate::plan::conflict::elimination::{Condition, Elimination};
use crate::plan::conflict::supply::{Balance, Pool};
use crate::request::Affinity;
use crate::wording::{counted, grouped, listed};

/// More jobs than this are counted, and only the last is named.
const MAX_JOBS_NAMED: usize = 3;

impl Wording<'_> {
    /// `Of 1,213 nodes, 617 have 8 GPUs, 39 of those have 61 cores, and none of those is free now.`
    pub(super) fn elimination(&self, need: &Need, elimination: &Elimination) -> Option<String> {
        let mut clauses = Vec::new();
        for (condition, nodes) in &elimination.steps {
            let count = match nodes.len() {
                0 => "none".to_owned(),
                count if count < need.node_count => format!("only {}", grouped(count)),
                count => grouped(count),
            };
            let of = if clauses.is_empty() { "" } else { " of those" };
            clauses
                .push(format!("{count}{of} {}", self.meeting(need, *condition, nodes.len() > 1)));
        }
        let last = clauses.pop()?;
        let steps =
            if clauses.is_empty() { last } else { format!("{}, and {last}", clauses.join(", ")) };
        let mut sentence = format!("Of {} nodes, {steps}.", grouped(self.cluster.nodes.len()));
        if let (Some((most, nodes)), Some((Condition::Part(part), _))) =
            (&elimination.largest, elimination.steps.last())
        {
            let nodes = self.cluster.nodes.brief(nodes.iter().copied());
            sentence += &format!(" Nearest: {nodes}, with {}.", amount(need, *part, *most));
        }
        Some(sentence)
    }

    /// What is true of the nodes that meet the condition.
    fn meeting(&self, need: &Need, condition: Condition, are_several: bool) -> String {
        let [is, has] = if are_several { ["are", "have"] } else { ["is", "has"] };
        let clock = &self.cluster.clock;
        match condition {
            Condition::Part(Part::Nodes) => format!("{is} allowed"),
            Condition::Part(Part::WholeNode) => "can be reserved whole".into(),
            Condition::Part(Part::Affinity) if need.shape.affinity == Affinity::OneSocket => {
                format!("{has} that on one socket")
            }
            Condition::Part(Part::Affinity) => {
                format!("{has} {} beside each GPU", counted(need.shape.cores_per_gpu(), "core"))
            }
            Condition::Part(Part::ApartFrom) => {
                format!("{is} apart from {}", listed(&need.apart_from))
            }
            Condition::Part(Part::Links) => format!("{has} them linked"),
            Condition::Part(Part::Site) => "can hold it for its owner".into(),
            Condition::Part(part) => format!("{has} {}", self.part(need, part)),
            Condition::Available => format!("{is} in service"),
            Condition::Unreserved => format!("{has} enough unreserved"),
            Condition::Free if need.schedule.start <= clock.now => format!("{is} free now"),
            Condition::Free => format!("{is} free by {}", clock.say(need.schedule.start)),
        }
    }

    /// The jobs that the nearest nodes wait for, in the order of their ends.
    pub fn nearest_jobs(&self) -> Vec<&Job> {
        let Some(nearest) = &self.conflict.nearest else { return Vec::new() };
        let start = self.conflict.needs[0].schedule.start;
        let jobs = nearest.nodes.iter().flat_map(|&node| self.cluster.jobs_on(node));
        let ending =
            jobs.map(|(job, _)| job).filter(|job| job.end > start && job.end < nearest.from);
        ending
            .sorted_by_key(|job| (job.end, job.id))
            .dedup_by(|one, other| one.id == other.id)
            .collect()
    }

    /// `Nearest: n0571, once job 1987 (alice) ends at Mon 15:05.`
    pub fn nearest(&self) -> Option<String> {
        let nearest = self.conflict.nearest.as_ref()?;
        let jobs = self.nearest_jobs();
        let named = |job: &&Job| format!("{} ({})", job.id, job.user);
        let at = self.cluster.clock.say(nearest.from);
        let when = match &jobs[..] {
            _ if jobs.last().is_none_or(|last| last.end + SECOND != nearest.from) => {
                format!("from {at}")
            }
            [job] => format!("once job {} ends at {at}", named(job)),
            [.., last] if jobs.len() > MAX_JOBS_NAMED => {
                format!(
                    "once {} jobs end, the last being {} at {at}",
                    grouped(jobs.len()),
                    named(last)
                )
            }
            _ => format!("once jobs {} end, by {at}", listed(jobs.iter().map(named))),
        };
        Some(format!(
            "Nearest: {}, {when}.",
            self.cluster.nodes.brief(nearest.nodes.iter().copied())
        ))
    }

    /// What several requests need together, against what the nodes have on which any of them fits.
    pub(super) fn pool(&self, pool: &Pool) -> String {
        let needs = &self.conflict.needs;
        let nodes = match pool.nodes.len() {
            1 => "the one node".to_owned(),
            count => format!("the {} nodes", grouped(count)),
        };
        let has = if pool.nodes.len() == 1 { "has" } else { "have" };
        let same_gpus = needs.iter().filter(|need| need.shape.gpus.is_some());
        let example =
            match same_gpus.map(|need| need.shape.gpus.as_ref().map(|gpus| &gpus.kind)).all_equal()
            {
                true => needs.iter().find(|need| need.shape.gpus.is_some()),
                false => None,
            };
        let words = |balance: &Balance, count: u64| match (balance.part, example) {
            (Part::Gpus, None) => format!("{} GPUs", grouped(count)),
            (part, example) => amount(example.unwrap_or(&needs[0]), part, count),
        };
        let short = pool.balances.iter().find(|balance| balance.needed > balance.free);
        match (short, pool.balances.first()) {
            (Some(short), _) if needs.len() == 1 && pool.nodes.is_empty() => {
                format!("That is {}, and no node has room for any.", words(short, short.needed))
            }
            (Some(short), _) if needs.len() == 1 => format!(
                "That is {}, and {nodes} with room for any {has} {} free.",
                words(short, short.needed),
                words(short, short.free),
            ),
            (None, _) if needs.len() == 1 => {
                format!("Too little of what is free on {nodes} with room for any goes together.")
            }
            (Some(short), _) => format!(
                "Together they need {}, and {nodes} on which any of them fits {has} {} free.",
                words(short, short.needed),
                words(short, short.free),
            ),
            (None, Some(first)) => format!(
                "Together they need {}. That is less than the {} free on {nodes} on which any of \
                 them fits, but no node has room for enough of them at once.",
                words(first, first.needed),
                grouped(first.free),
            ),
            (None, None) => format!(
                "Together they need {} places, and {nodes} on which any of them fits cannot take \
                 so many at their times.",
                grouped(needs.iter().map(|need| need.node_count).sum::<usize>()),
            ),
        }
    }
}

/// GPUs of the need's type, cores or megabytes.
fn amount(need: &Need, part: Part, count: u64) -> String {
    let words = match part {
        Part::Gpus => {
            let kind = need.shape.gpus.as_ref().and_then(|gpus| gpus.kind.clone());
            kind.unwrap_or_default().counted(count as usize)
        }
        Part::Cores => counted(count as usize, "core"),
        _ => return format!("{} of memory", size(Megabytes(count))),
    };
    words.replacen(&count.to_string(), &grouped(count), 1)
}
