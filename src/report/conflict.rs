//! A conflict in the admin's words, with its arithmetic.

mod elimination;

use itertools::Itertools;

use super::frame::{Detail, cited};
use super::{counted, listed};
use crate::cluster::{Cluster, Job, Megabytes, NodeId, Warning};
use crate::plan::conflict::Need;
use crate::plan::conflict::supply::{MAX_NODES_DESCRIBED, Supply, Tally};
use crate::plan::{Closure, Conflict, Part, Stock};
use crate::request::study::is_removed;
use crate::request::{Affinity, Blocker, Gpus, Hindrance};
use crate::wording::{abridged, licenses_in_words};

/// Longer lists are folded.
const MAX_LISTED: usize = 6;
/// So many kinds of node are each described, however many nodes they have.
const MAX_KINDS_DESCRIBED: usize = 2;

pub(super) struct Wording<'a> {
    pub cluster: &'a Cluster,
    pub conflict: &'a Conflict,
}

fn in_words(count: usize) -> String {
    let words = ["none", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
    words.get(count).map_or(count.to_string(), |word| (*word).to_owned())
}

/// Rounded down to gigabytes once that reads better than megabytes.
fn size(memory: Megabytes) -> String {
    if memory.0 >= 10 * Megabytes::GIGABYTE {
        memory.whole_gigabytes().to_string()
    } else {
        memory.to_string()
    }
}

impl Wording<'_> {
    pub fn headline(&self) -> String {
        let count = self.conflict.needs.len();
        let names = abridged(self.conflict.requests());
        let proved = |words: String| {
            if self.conflict.minimal { format!(" ({words})") } else { String::new() }
        };
        match count {
            1 => format!("{names} cannot be placed."),
            2 => format!("{names} cannot both be placed{}.", proved("either one can".into())),
            _ => format!(
                "{names} cannot all be placed{}.",
                proved(format!("any {} can", in_words(count - 1)))
            ),
        }
    }

    /// Whether waiting helps, where that is known.
    pub fn kind(&self) -> Option<&'static str> {
        let conflict = self.conflict;
        Some(match conflict.hopeless.is_empty() {
            true if !conflict.minimal => return None,
            true if !conflict.waiting_helps => {
                "Waiting does not help, though it would fit on the empty cluster."
            }
            true => "This is not-now: on the empty cluster, it would fit.",
            false => "This is never: it would not fit on the empty cluster either.",
        })
    }

    /// Whether its nodes are few enough, or alike enough, to say what each has.
    fn describes_nodes(&self) -> bool {
        let supplies = &self.conflict.supplies;
        let nodes: usize = supplies.iter().map(|supply| supply.nodes.len()).sum();
        let is_eliminated = matches!(&self.conflict.needs[..], [need] if self.eliminates(need));
        nodes <= MAX_NODES_DESCRIBED || (supplies.len() <= MAX_KINDS_DESCRIBED && !is_eliminated)
    }

    fn eliminates(&self, need: &Need) -> bool {
        need.allowed.len() > MAX_NODES_DESCRIBED
            && need.elimination.as_ref().is_some_and(|found| !found.steps.is_empty())
    }

    /// Whether the folded reasons leave anything out.
    pub fn folds(&self) -> bool {
        self.reasons_in(Detail::Folded).len() < self.reasons_in(Detail::Full).len()
    }

    /// Paragraphs, to stand under the headline.
    pub fn reasons(&self) -> Vec<String> {
        self.reasons_in(Detail::Folded)
    }

    pub fn reasons_in(&self, detail: Detail) -> Vec<String> {
        let conflict = self.conflict;
        let is_full = detail == Detail::Full;
        let mut paragraphs = self.needs(detail);
        let eliminated = conflict.needs.iter().filter(|need| self.eliminates(need));
        let eliminated = eliminated.filter(|_| self.release().is_none()).filter_map(|need| {
            let sentence = self.elimination(need, need.elimination.as_ref()?)?;
            let is_for_all =
                conflict.needs.iter().filter(|one| one.elimination.is_some()).count() == 1;
            Some(if is_for_all { sentence } else { format!("For {}: {sentence}", need.name) })
        });
        paragraphs.extend(eliminated);
        let mut supplies =
            if is_full || self.describes_nodes() { self.supplies() } else { Vec::new() };
        if let ([need], [supply]) = (paragraphs.as_mut_slice(), supplies.as_slice()) {
            *need = format!("{need} {supply}");
            supplies.clear();
        }
        let has_total = conflict.needs.iter().any(|need| need.is_total && !need.allowed.is_empty());
        if !self.describes_nodes() || (has_total && self.release().is_none()) {
            paragraphs.extend(conflict.pool.iter().map(|pool| self.pool(pool)));
            paragraphs.extend(self.nearest());
        }
        paragraphs.extend(supplies);
        paragraphs.extend(self.licenses());
        let end = conflict.soonest_end.map(|end| self.cluster.clock.say(end));
        paragraphs.extend(end.map(|end| format!("It could be over by {end} at the soonest.")));
        paragraphs.extend(self.obstacles().map(cited));
        paragraphs.extend(self.release());
        if self.cluster.reserves_sockets()
            && conflict.needs.iter().any(|need| need.parts.contains(&Part::Cores))
        {
            paragraphs.push("Under CR_Socket, each holds whole sockets.".into());
        }
        paragraphs.extend(self.blockers(detail));
        if conflict.hopeless.len() > conflict.needs.len() {
            paragraphs.push(format!(
                "Even on the empty cluster, {} cannot be placed together.",
                abridged(&conflict.hopeless)
            ));
        }
        if !conflict.rivals.is_empty() {
            let verb = if conflict.rivals.len() == 1 { "needs" } else { "need" };
            paragraphs.push(format!("{} {verb} the same nodes too.", abridged(&conflict.rivals)));
        }
        if conflict.hides_more {
            paragraphs.push("There are more conflicts, which these ways out resolve too.".into());
        }
        if !conflict.minimal {
            paragraphs.push("Time ran out, so part of this may be no part of the conflict.".into());
        }
        paragraphs
    }

    fn licenses(&self) -> Option<String> {
        let row = self.conflict.licenses.as_ref()?;
        let total = counted(row.total as usize, &format!("{} licence", row.name));
        let held = abridged(row.held.iter().map(|(name, count)| format!("{name} has {count}")));
        Some(match row.held.is_empty() {
            true => format!("The cluster has {total}."),
            false => format!(
                "The cluster has {total}, of which at {} {held}.",
                self.cluster.clock.say(row.instant)
            ),
        })
    }

    /// Why the site or an owner's job rules out nodes.
    pub fn obstacles(&self) -> impl Iterator<Item = &Warning> {
        self.conflict.needs.iter().flat_map(|need| &need.obstacles).unique().take(MAX_LISTED)
    }

    pub fn release(&self) -> Option<String> {
        let asks = self
            .conflict
            .needs
            .iter()
            .any(|need| need.shape.gpus.is_some() && !need.shape.whole_node);
        let release = self.cluster.release;
        (asks && !release.reserves_gpus())
            .then(|| format!("Slurm {release} cannot reserve GPUs, only cores and whole nodes."))
    }

    /// Folded, the jobs on many nodes are left to the elimination, and many reservations share a
    /// line.
    fn blockers(&self, detail: Detail) -> Vec<String> {
        let blockers = &self.conflict.blockers;
        let names = blockers.iter().filter_map(|blocker| match blocker {
            Blocker::Reservation(name) => Some(name),
            _ => None,
        });
        let are_many = detail == Detail::Folded && names.clone().count() > MAX_KINDS_DESCRIBED + 1;
        let together = are_many.then(|| format!("In the way: reservations {}.", abridged(names)));
        let each = blockers.iter().filter_map(|blocker| match blocker {
            Blocker::Reservation(_) if are_many => None,
            Blocker::Jobs if detail == Detail::Full => Some(self.jobs_in_words(listed)),
            Blocker::Jobs if !self.describes_nodes() && self.conflict.jobs.len() > MAX_LISTED => {
                None
            }
            _ => Some(self.blocker(blocker)),
        });
        together.into_iter().chain(each).collect()
    }

    fn jobs_in_words(&self, list: impl Fn(Vec<String>) -> String) -> String {
        let jobs = self.jobs().map(|job| {
            let nodes = self.cluster.nodes.brief(job.shares.iter().map(|share| share.node));
            format!("{} on {nodes}", job.describe(&self.cluster.clock))
        });
        let jobs = jobs.collect_vec();
        format!("In the way: {} {}.", if jobs.len() == 1 { "job" } else { "jobs" }, list(jobs))
    }

    fn needs(&self, detail: Detail) -> Vec<String> {
        let needs = &self.conflict.needs;
        let mut sentences = match needs.iter().map(|need| self.need(need)).all_equal_value() {
            Ok(same) => {
                vec![format!("{} needs {same}.", if needs.len() == 1 { "It" } else { "Each" })]
            }
            Err(_) if detail == Detail::Folded && needs.len() > MAX_LISTED => Vec::new(),
            Err(_) => needs
                .iter()
                .map(|need| format!("{} needs {}.", need.name, self.need(need)))
                .collect(),
        };
        let apart = needs.iter().filter(|need| need.parts.contains(&Part::ApartFrom));
        let pairs = apart
            .flat_map(|need| need.apart_from.iter().map(|other| [&need.name, other]))
            .unique_by(|pair| pair.iter().copied().sorted().collect_vec());
        sentences
            .extend(pairs.map(|[one, other]| format!("{one} and {other} may not share a node.")));
        sentences
    }

    fn need(&self, need: &Need) -> String {
        let amounts = [Part::WholeNode, Part::Gpus, Part::Cores, Part::Memory, Part::Licenses]
            .into_iter()
            .filter(|part| need.parts.contains(part));
        let mut what = listed(amounts.map(|part| self.part(need, part)));
        if what.is_empty() {
            what = if need.parts.contains(&Part::Site) { "a share" } else { "a place" }.into();
        }
        for part in
            [Part::Affinity, Part::Links].into_iter().filter(|part| need.parts.contains(part))
        {
            what = format!("{}, {},", what.trim_end_matches(','), self.part(need, part));
        }
        let place =
            (need.parts != [Part::Licenses]).then(|| format!(" {}", self.part(need, Part::Nodes)));
        let limits =
            [Part::MaxNodes, Part::AtMost].into_iter().filter(|part| need.parts.contains(part));
        let limits = limits.map(|part| format!(", {}", self.part(need, part))).join("");
        format!("{what}{}{limits}{}", place.unwrap_or_default(), self.when(need))
    }

    fn when(&self, need: &Need) -> String {
        let clock = &self.cluster.clock;
        let schedule = &need.schedule;
        match need.end_by {
            Some(end) if need.earliest || need.at_most.is_some() => {
                let from = need.not_before.filter(|&from| from > clock.now);
                let from = from.map_or("now".into(), |from| clock.say(from));
                format!(
                    ", for {} between {from} and {}",
                    schedule.length().roughly(),
                    clock.say(end)
                )
            }
            _ if need.earliest => format!(
                ", even from {}, after the last end worth waiting for",
                clock.say(schedule.start)
            ),
            _ if need.later_dates > 0 => {
                format!(
                    " ({}, and {})",
                    clock.say_schedule(schedule),
                    counted(need.later_dates, "more time")
                )
            }
            _ if schedule.start <= clock.now && schedule.is_permanent() => String::new(),
            _ => format!(" ({})", clock.say_schedule(schedule)),
        }
    }

    /// What follows "needs" for this part alone.
    pub fn part(&self, need: &Need, part: Part) -> String {
        let shape = &need.shape;
        // The links are a part of their own.
        let gpus = shape.gpus.iter().map(|gpus| Gpus { linked: false, ..gpus.clone() });
        match part {
            Part::WholeNode => "the whole node".into(),
            Part::Site => "nodes on which the site can hold it, and its owner's job can run".into(),
            Part::Gpus if need.is_total => {
                gpus.map(|gpus| gpus.with_count(need.node_count).counted()).join("")
            }
            Part::Cores if need.is_total => format!("{} for each", counted(shape.cores, "core")),
            Part::Memory if need.is_total => {
                format!("{} of memory for each", shape.memory.unwrap_or_default())
            }
            Part::Nodes if need.is_total && !need.allowed.is_empty() => {
                match need.parts.contains(&Part::Nodes) {
                    true => format!("over {}", self.cluster.nodes.brief(need.allowed.iter())),
                    false => "over any nodes".into(),
                }
            }
            Part::Links => "with links between its GPUs".into(),
            Part::MaxNodes => {
                format!("on at most {}", counted(need.max_nodes.unwrap_or(0), "node"))
            }
            Part::AtMost => {
                format!("at most {} at a time", counted(need.at_most.unwrap_or(0), "node"))
            }
            Part::Licenses => licenses_in_words(&need.licenses),
            Part::Gpus => {
                let shards =
                    need.shards.map(|shards| format!(" (for {})", counted(shards, "shard")));
                gpus.map(|gpus| gpus.counted()).chain(shards).join("")
            }
            Part::Cores if need.shards.is_some() => {
                format!("{} (with one for each GPU of its shards)", counted(shape.cores, "core"))
            }
            Part::Cores => counted(shape.cores, "core"),
            Part::Memory => format!("{} of memory", shape.memory.unwrap_or_default()),
            Part::Affinity if shape.affinity == Affinity::OneSocket => "all on one socket".into(),
            Part::Affinity => {
                format!("with {} on the socket of each GPU", counted(shape.cores_per_gpu(), "core"))
            }
            Part::ApartFrom => format!("a node apart from {}", listed(&need.apart_from)),
            Part::Nodes => {
                let allowed = need.allowed.len();
                let count = need.node_count;
                let names = self.cluster.nodes.brief(need.allowed.iter());
                match allowed {
                    0 => "on a node that its nodes, partition, features and exclude all admit, \
                          and there is none"
                        .into(),
                    1 if count == 1 => format!("on {names}"),
                    _ if count > allowed => {
                        format!("on each of {count} nodes, and only {names} can be used")
                    }
                    _ if count == allowed => format!("on each of {names}"),
                    _ if !need.parts.contains(&Part::Nodes) && count == 1 => "on one node".into(),
                    _ if !need.parts.contains(&Part::Nodes) => format!("on each of {count} nodes"),
                    _ => format!("on {} of {names}", in_words(count)),
                }
            }
        }
    }

    fn supplies(&self) -> Vec<String> {
        let supplies = &self.conflict.supplies;
        if self.release().is_some() {
            return Vec::new();
        }
        let wants_gpus = |need: &Need| need.shape.gpus.is_some() && !need.allowed.is_empty();
        if supplies.is_empty() && self.conflict.needs.iter().any(wants_gpus) {
            return vec!["No such node has these GPUs.".into()];
        }
        supplies.iter().filter_map(|supply| self.supply(supply)).collect()
    }

    fn supply(&self, supply: &Supply) -> Option<String> {
        let needs = &self.conflict.needs;
        let named_already = self.conflict.supplies.len() == 1
            && needs.iter().all(|need| {
                need.allowed.len() == supply.nodes.len() && need.parts.contains(&Part::Nodes)
            });
        let subject = match supply.nodes.len() {
            1 => self.cluster.nodes.brief(supply.nodes.iter().copied()),
            _ if named_already => "A node".into(),
            _ => format!("Each of {}", self.cluster.nodes.brief(supply.nodes.iter().copied())),
        };
        let same_need = needs.iter().map(|need| &need.shape).all_equal();
        let clauses = supply.stocks.iter().filter_map(|(names, stock)| {
            let clause = stock_clause(stock, named_already && same_need && supply.nodes.len() > 1)?;
            Some(if supply.stocks.len() > 1 {
                format!("{clause} for {}", listed(names))
            } else {
                clause
            })
        });
        let clauses = clauses.collect_vec();
        if clauses.is_empty() {
            return None;
        }
        let mut sentence = format!("{subject} {}", clauses.join(", and "));
        let askers = supply
            .stocks
            .iter()
            .filter(|(_, stock)| stock.closed.is_none())
            .flat_map(|(names, _)| names)
            .collect_vec();
        let so = if sentence.ends_with("is free") { "but" } else { "so" };
        match supply.takes.filter(|&takes| takes < askers.len()) {
            Some(0) if askers.len() == 1 => {
                sentence += &format!(", so it cannot take {}", askers[0])
            }
            Some(0) => sentence += ", so it takes none of them",
            Some(takes) => {
                sentence += &format!(", {so} it takes only {} of them", in_words(takes));
                let asking = needs.iter().filter(|need| askers.contains(&&need.name)).collect_vec();
                sentence.extend(sums(&asking).filter(|_| !same_need && takes + 1 == asking.len()));
            }
            None => {}
        }
        Some(sentence + ".")
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        let wanted = self
            .cluster
            .jobs
            .iter()
            .filter(|job| self.conflict.jobs.binary_search(&job.id).is_ok());
        wanted.sorted_by_key(|job| (job.end, job.id))
    }

    pub fn unavailable_nodes(&self) -> impl Iterator<Item = NodeId> {
        let closed = |supply: &&Supply| {
            supply.stocks.iter().any(|(_, stock)| matches!(stock.closed, Some(Closure::State(_))))
        };
        self.conflict.supplies.iter().filter(closed).flat_map(|supply| supply.nodes.iter().copied())
    }

    pub fn blocker(&self, blocker: &Blocker) -> String {
        let clock = &self.cluster.clock;
        match blocker {
            Blocker::Jobs if self.conflict.jobs.len() > MAX_LISTED && !self.describes_nodes() => {
                self.nearest().unwrap_or_else(|| "In the way: running jobs.".into())
            }
            Blocker::Jobs => self.jobs_in_words(abridged),
            Blocker::UnavailableNodes => {
                let (gone, down): (Vec<_>, Vec<_>) = self
                    .unavailable_nodes()
                    .partition(|&node| is_removed(&self.cluster.nodes[node]));
                let lists = [("Drained or down", down), ("Gone", gone)]
                    .into_iter()
                    .filter(|(_, nodes)| !nodes.is_empty());
                lists
                    .map(|(label, nodes)| format!("{label}: {}.", self.cluster.nodes.brief(nodes)))
                    .join(" ")
            }
            Blocker::Reservation(name) => {
                let details = self.cluster.reservation(name).map(|held| {
                    let owners =
                        held.access.lists().into_iter().flat_map(|(_, names)| names).join(",");
                    format!(
                        " ({owners}, {}) on {}",
                        held.say_when(clock),
                        self.cluster.nodes.brief(held.nodes.iter().copied())
                    )
                });
                format!("In the way: reservation {name}{}.", details.unwrap_or_default())
            }
        }
    }
}

/// ` (5 + 4 = 9 GPUs)`, for each resource that they all ask for.
fn sums(needs: &[&Need]) -> Option<String> {
    let sum = |amounts: Vec<usize>, unit: &str| {
        (!amounts.contains(&0)).then(|| {
            format!("{} = {} {unit}", amounts.iter().join(" + "), amounts.iter().sum::<usize>())
        })
    };
    let memory: Option<Vec<Megabytes>> = needs.iter().map(|need| need.shape.memory).collect();
    let sums = [
        sum(needs.iter().map(|need| need.shape.gpu_count()).collect(), "GPUs"),
        sum(needs.iter().map(|need| need.shape.cores).collect(), "cores"),
        memory.map(|sizes| {
            format!("{} = {}", sizes.iter().join(" + "), sizes.iter().copied().sum::<Megabytes>())
        }),
    ];
    let text = sums.into_iter().flatten().join("; ");
    (!text.is_empty()).then(|| format!(" ({text})"))
}

/// `8 h200`, or `3 h200 free (8 - 4 in jobs - 1 reserved)`.
fn tally(tally: Tally, counted: impl Fn(usize) -> String) -> String {
    let less = [(tally.in_jobs, "in jobs"), (tally.reserved, "reserved")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let less = less.map(|(count, why)| format!(" - {count} {why}")).join("");
    if less.is_empty() {
        counted(tally.total)
    } else {
        format!("{} free ({}{less})", counted(tally.free()), tally.total)
    }
}

/// With `brief`, a lone GPU count goes without its type, which the sentence before has just named.
fn stock_clause(stock: &Stock, brief: bool) -> Option<String> {
    if let Some(closure) = &stock.closed {
        return Some(match closure {
            Closure::State(state) => format!("is {state}"),
            Closure::ReservedWhole(name) => format!("is wholly reserved by {name}"),
            Closure::PartlyReserved(name) => format!("is partly reserved by {name}"),
            Closure::RunsJobs => "runs jobs".into(),
            Closure::ApartFrom => "is ruled out by apart_from".into(),
            Closure::Barred => return None,
            Closure::Hindered(Hindrance::NoMemory) => {
                "has no memory left for the owner's job".into()
            }
            Closure::Hindered(Hindrance::OwnedBy(user)) => {
                format!("takes only jobs of {user} while those run")
            }
            Closure::Hindered(Hindrance::Sharing(partition)) => {
                format!("runs jobs of {partition}, whose OverSubscribe keeps the owner's job off")
            }
        });
    }
    let brief = brief && stock.gpus.len() == 1 && stock.cores.is_none() && stock.memory.is_none();
    let gpus = stock.gpus.iter().map(|(kind, gpus)| {
        tally(*gpus, |count| if brief { count.to_string() } else { kind.counted(count) })
    });
    let cores = stock.cores.map(|cores| {
        let restricted = stock.restricted.map(|(count, each)| {
            format!(", {count} of them only for use with GPUs, at {each} a GPU")
        });
        tally(cores, |count| counted(count, "core")) + &restricted.unwrap_or_default()
    });
    let memory = stock.memory.map(|(usable, used)| match used.0 {
        0 => format!("{} of memory", size(usable)),
        _ => format!(
            "{} of memory free ({} - {} in jobs and budgets)",
            size(usable.less(used)),
            size(usable),
            size(usable.whole_gigabytes().less(usable.less(used).whole_gigabytes()))
        ),
    });
    let amounts = listed(gpus.chain(cores).chain(memory));
    if amounts.is_empty() {
        return Some("is free".into());
    }
    let by_socket = stock.sockets.iter().map(|&(gpus, cores)| {
        match (stock.gpus.is_empty(), stock.cores.is_none()) {
            (true, _) => counted(cores, "core"),
            (false, true) => counted(gpus, "GPU"),
            (false, false) => format!("{} with {}", counted(gpus, "GPU"), counted(cores, "core")),
        }
    });
    let by_socket = by_socket.collect_vec().join(" + ");
    let by_socket =
        if by_socket.is_empty() { by_socket } else { format!(", by socket {by_socket}") };
    Some(format!("has {amounts}{by_socket}"))
}
