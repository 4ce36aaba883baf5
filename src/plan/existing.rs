//! Requests whose name is already a reservation. One that meets its request is kept, so that a file
//! can be planned again after it was applied.

mod entries;

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::owner::{Owner, OwnerCheck};
use super::{LicenseHold, Placement, enforcement};
use crate::cluster::time::MINUTE;
use crate::cluster::{
    Access, Cluster, Consumable, Extent, Flag, GpuCount, Holding, IdSet, Label, NodeId, Recurrence,
    Reservation, Time,
};
use crate::controller::Controller;
use crate::request::{Affinity, Batch, Length, Request, Shape, Start, Together, lateness_allowed};
pub(crate) use entries::{budget_per_gpu, of_entry, overlapped, pairs};

/// For each request that its reservation does not meet, how they differ.
#[derive(Clone, Debug)]
pub(crate) struct Differences(pub Vec<(String, Vec<Difference>)>);

#[derive(Clone, Debug, serde::Serialize)]
pub(crate) struct Difference {
    /// As in a request file.
    pub key: &'static str,
    pub wanted: String,
    pub found: String,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: the file asks for {}, and the reservation has {}",
            self.key, self.wanted, self.found
        )
    }
}

/// The key of the difference that an unfinished reservation has, whatever its request.
pub(crate) const UNFINISHED: &str = "state";

pub(crate) fn differences(
    cluster: &Cluster,
    request: &Request,
    reservation: &Reservation,
) -> Vec<Difference> {
    // Every field is named, so that a new key does not compile until it is compared.
    let Request {
        access,
        flags,
        partition,
        apart_from,
        shape,
        start,
        length,
        recurrence,
        label,
        not_before,
        end_by,
        together,
        may_overlap,
        // `Comparison::settings` has these.
        qos: _,
        allowed_partitions: _,
        licenses: _,
        // `Comparison::amounts` has this.
        total: _,
        // One reservation of an entry has none of these.
        shards: _,
        calendar: _,
        at_most: _,
        // `Comparison::nodes` has these through `units` and `allowed_nodes`.
        nodes: _,
        node_count: _,
        features: _,
        exclude: _,
        // A reservation that stands in for another has a name of its own.
        name: _,
        // Once it is made, it does not matter that it could have been left out.
        optional: _,
    } = request;
    let mut comparison = Comparison { cluster, request, reservation, differences: Vec::new() };
    comparison.access(access);
    comparison.flags(flags);
    comparison.partition(partition.as_deref());
    comparison.settings();
    comparison.nodes();
    comparison.together(*together);
    comparison.apart_from(apart_from);
    comparison.may_overlap(may_overlap);
    comparison.amounts(shape);
    comparison.window(*not_before, *end_by);
    comparison.times(*start, *length, *recurrence);
    comparison.label(label);
    comparison.differences
}

pub(crate) fn check(cluster: &Cluster, batch: &Batch) -> Result<(), Differences> {
    let compared = pairs(cluster, batch)
        .map(|(request, held)| (request.name.clone(), differences(cluster, &request, held)));
    let differing = compared.filter(|(_, differences)| !differences.is_empty()).collect_vec();
    if differing.is_empty() { Ok(()) } else { Err(Differences(differing)) }
}

/// The same, and also whether each entry has just the reservations that it should.
pub(crate) fn check_entries(cluster: &Cluster, batch: &Batch) -> Result<(), Differences> {
    let compared =
        batch.requests.iter().map(|one| (one.name.clone(), of_entry(cluster, batch, one)));
    let differing = compared.filter(|(_, differences)| !differences.is_empty()).collect_vec();
    if differing.is_empty() { Ok(()) } else { Err(Differences(differing)) }
}

pub(super) fn license_holds(cluster: &Cluster, batch: &Batch) -> Vec<LicenseHold> {
    let without_nodes = pairs(cluster, batch).filter(|(request, _)| request.has_only_licenses());
    without_nodes.map(|(request, held)| LicenseHold::of(&request, held.schedule, true)).collect()
}

pub(super) fn placements(cluster: &Cluster, batch: &Batch) -> Vec<Placement> {
    let on_node = |request: &Request,
                   reservation: &Reservation,
                   node: NodeId,
                   owner: &OwnerCheck| {
        let hardware = &cluster.nodes[node];
        let possible = possible_holdings(cluster, reservation, node);
        let whole_node = reservation.is_whole();
        let mut own = cluster.hidden_ids_on(node).filter(|(held, _)| held.name == reservation.name);
        let (gpus_enforced, leak) =
            enforcement::of_gpus(cluster, node, &request.name, &[Controller::new(cluster, [node])]);
        let guessed_wiring =
            !whole_node && !possible[0].gpus.is_empty() && enforcement::hides_devices(hardware);
        let is_split = |holding: &&Holding| !hardware.is_local(&holding.cores, &holding.gpus);
        Placement {
            request: request.name.clone(),
            entry: request.label.entry.clone(),
            node,
            holding: possible[0].clone(),
            whole_node,
            memory: request.total.and(reservation.budget_on(node)).or(request.shape.memory),
            schedule: reservation.schedule,
            whole_from: reservation.whole_from(),
            exact: possible.iter().all_equal()
                && !guessed_wiring
                && own.all(|(_, hidden_ids)| hidden_ids.cores.is_certain()),
            split: !whole_node
                && request.shape.affinity == Affinity::PreferLocal
                && possible.iter().all(is_split),
            existing: true,
            locks_gpus: false,
            owner: Arc::clone(owner),
            gpus_enforced,
            leak,
        }
    };
    let mut placements = Vec::new();
    for (request, held) in pairs(cluster, batch) {
        let request = &*request;
        let first = held
            .nodes
            .first()
            .map(|&node| (&cluster.nodes[node], possible_holdings(cluster, held, node)[0]));
        let gpus = first
            .iter()
            .flat_map(|(node, holding)| holding.gpus.iter().map(|gpu| &node.gpu(gpu).kind));
        let kind = gpus
            .into_iter()
            .find(|kind| request.shape.gpus.as_ref().is_some_and(|wanted| wanted.accepts(kind)));
        let nodes = held.nodes.iter().copied().collect();
        let from = held.whole_from().max(cluster.now());
        let owner = Owner { node_count: held.nodes.len(), ..Owner::of_request(cluster, request) };
        let owner = Arc::new(match request.is_maintenance() {
            true => Err(Vec::new()),
            false => owner.home(&nodes, kind, &held.schedule, from),
        });
        placements.extend(held.nodes.iter().map(|&node| on_node(request, held, node, &owner)));
    }
    placements
}

/// What the reservation holds of the node in each possibility, the likeliest first.
pub(crate) fn possible_holdings<'a>(
    cluster: &'a Cluster,
    reservation: &Reservation,
    node: NodeId,
) -> Vec<&'a Holding> {
    let position = cluster.reservations_on(node).position(|other| other.name == reservation.name);
    let position = position.expect("a reservation is listed on each of its nodes");
    cluster.hidden(node).possibilities.iter().map(|possibility| &possibility[position]).collect()
}

struct Comparison<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    reservation: &'a Reservation,
    differences: Vec<Difference>,
}

impl Comparison<'_> {
    fn expect(
        &mut self,
        met: bool,
        key: &'static str,
        wanted: impl ToString,
        found: impl ToString,
    ) {
        if !met {
            let or_none = |text: String| if text.is_empty() { "none".to_owned() } else { text };
            let wanted = or_none(wanted.to_string());
            let found = or_none(found.to_string());
            self.differences.push(Difference { key, wanted, found });
        }
    }

    fn expect_same(&mut self, key: &'static str, wanted: String, found: String) {
        self.expect(wanted == found, key, wanted, found);
    }

    fn access(&mut self, access: &Access) {
        let held = self.reservation;
        for ((key, wanted), (_, found)) in access.lists().into_iter().zip(held.access.lists()) {
            // Slurm stores account names in lower case.
            let fold =
                |name: &String| if key == "accounts" { name.to_lowercase() } else { name.clone() };
            let list = |names: &[String]| names.iter().map(fold).sorted().dedup().join(",");
            self.expect_same(key, list(wanted), list(found));
        }
    }

    /// Flags that Slurm adds by itself, such as `SPEC_NODES`, make no difference.
    fn flags(&mut self, wanted: &BTreeSet<Flag>) {
        let loosening = [Flag::Flex, Flag::Maintenance, Flag::Overlap, Flag::TimeFloat];
        let matters = |flag: &&Flag| {
            Flag::HARMLESS.contains(flag)
                || loosening.contains(flag)
                || (Flag::REPLACING.contains(flag) && wanted.contains(flag))
        };
        let words = |flags: &BTreeSet<Flag>| {
            flags.iter().filter(matters).map(|flag| flag.name().to_lowercase()).join(",")
        };
        self.expect_same("flags", words(wanted), words(&self.reservation.flags));
    }

    /// A request that leaves one of these out leaves the reservation's as it is.
    fn settings(&mut self) {
        let sorted = |list: &str| list.to_lowercase().split(',').sorted().join(",");
        for (setting, wanted) in self.request.settings() {
            let found = self.reservation.setting(setting).unwrap_or_default();
            let (key, is_met) = match setting {
                "Licenses" => ("licenses", self.request.licenses == self.reservation.licenses()),
                "QOS" => ("qos", sorted(&wanted) == sorted(found)),
                _ => ("allowed_partitions", sorted(&wanted) == sorted(found)),
            };
            self.expect(is_met, key, wanted, found);
        }
    }

    fn partition(&mut self, wanted: Option<&str>) {
        if let Some(wanted) = wanted {
            let found = self.reservation.partition.clone().unwrap_or_default();
            self.expect_same("partition", wanted.to_owned(), found);
        }
    }

    fn label(&mut self, wanted: &Label) {
        let held = self.reservation;
        self.expect(
            !held.is_unfinished(),
            UNFINISHED,
            "a finished reservation",
            "a change that did not finish",
        );
        if !self.cluster.release.has_comments()
            || self.cluster.anonymized
            || held.trimmings.printed_comment.is_none()
        {
            return;
        }
        if let Some(remark) = &wanted.remark {
            self.expect_same(
                "comment",
                remark.clone(),
                held.label.remark.clone().unwrap_or_default(),
            );
        }
        // A file without a set may describe any reservation, as an export does.
        if let Some(set) = &wanted.set {
            self.expect_same("set", set.clone(), held.label.set.clone().unwrap_or_default());
        }
    }

    fn nodes(&mut self) {
        let cluster = self.cluster;
        let request = self.request;
        let nodes = &self.reservation.nodes;
        let found = cluster.nodes.hostlist(nodes.iter().copied());
        let allowed = request.allowed_nodes(cluster);
        let count = match request.total {
            Some(_) => nodes.len(),
            None if request.is_maintenance() => allowed.len(),
            None => request.units(),
        };
        let wanted = match cluster.nodes.hostlist(allowed.iter()) {
            all if count == allowed.len() => all,
            some if request.total.is_some() => format!("some of {some}"),
            some => format!("{count} of {some}"),
        };
        // Slurm may have traded them for others since.
        let are_allowed =
            request.leaves_choice_of_nodes() || nodes.iter().all(|&node| allowed.contains(node));
        self.expect(nodes.len() == count && are_allowed, "nodes", wanted, found);
    }

    fn together(&mut self, together: Option<Together>) {
        let nodes: IdSet<NodeId> = self.reservation.nodes.iter().copied().collect();
        let sets = self.request.close_sets(self.cluster);
        if let Some((together, sets)) = together.zip(sets) {
            let is_met = sets.iter().any(|set| nodes.is_subset(set));
            let found = self.cluster.nodes.hostlist(nodes.iter());
            self.expect(is_met, "together", format!("one {}", together.name()), found);
        }
    }

    /// One that has started cannot be told from one that started in time.
    fn window(&mut self, not_before: Option<Time>, end_by: Option<Time>) {
        let clock = &self.cluster.clock;
        let found = self.reservation.schedule;
        if let Some(bound) = not_before.filter(|&bound| bound > found.start.max(clock.now)) {
            let start = format!("a start at {}", clock.say(found.start));
            self.expect(false, "not_before", clock.say(bound), start);
        }
        if let Some(bound) = end_by.filter(|&bound| bound < found.end) {
            let end = format!("an end at {}", clock.say(found.end));
            self.expect(false, "end_by", clock.say(bound), end);
        }
    }

    /// Only what it surely takes from another counts, since Slurm hides the ids of GPUs.
    fn may_overlap(&mut self, names: &[String]) {
        if self.request.flags.contains(&Flag::Overlap) && !self.request.is_maintenance() {
            let taken_from = entries::overlapped(self.cluster, self.reservation);
            let mut others = taken_from.into_iter().filter(|other| {
                !other.has(Flag::Overlap) && !names.iter().any(|name| other.answers_to(name))
            });
            if let Some(other) = others.next() {
                self.expect(false, "may_overlap", names.join(","), &other.name);
            }
        }
    }

    fn apart_from(&mut self, names: &[String]) {
        let cluster = self.cluster;
        let nodes = &self.reservation.nodes;
        let is_named = |held: &&Reservation| names.iter().any(|name| held.answers_to(name));
        for other in cluster.reservations.iter().filter(is_named) {
            let shared = cluster
                .nodes
                .hostlist(other.nodes.iter().copied().filter(|node| nodes.contains(node)));
            self.expect(
                shared.is_empty(),
                "apart_from",
                format!("no node of {}", other.name),
                shared,
            );
        }
    }

    fn amounts(&mut self, shape: &Shape) {
        let cluster = self.cluster;
        let reservation = self.reservation;
        if self.request.has_only_licenses() {
            return;
        }
        self.expect_same(
            "whole_node",
            shape.whole_node.to_string(),
            reservation.is_whole().to_string(),
        );
        let Extent::Partial { cores, gpus, .. } = &reservation.extent else {
            return self.whole_amounts(shape);
        };
        if shape.whole_node {
            return;
        }
        // The amounts of a total go with each GPU, and those of any other with each node.
        let count = if self.request.total.is_some() {
            self.request.units()
        } else {
            reservation.nodes.len()
        }
        .max(1);
        let per_node = |total: usize| format!("{}", total as f64 / count as f64);
        let even = self.request.total.is_some()
            || reservation.nodes.iter().all(|&node| {
                let mut own =
                    cluster.hidden_ids_on(node).filter(|(held, _)| held.name == reservation.name);
                own.all(|(_, hidden_ids)| {
                    hidden_ids
                        .cores
                        .count
                        .clone()
                        .any(|more| (hidden_ids.known.cores.len() + more) * count == *cores)
                })
            });
        let found =
            if even { per_node(*cores) } else { format!("{cores} spread unevenly over its nodes") };
        // Under `CR_Socket`, it has a whole socket for the last of its cores, or for each that its
        // GPUs are on.
        let is_rounded = cluster
            .consumable(reservation.partition.as_deref().and_then(|name| cluster.partition(name)))
            == Consumable::Socket
            && reservation.nodes.first().is_some_and(|&node| {
                let size = cluster.nodes[node].cores_per_socket;
                (shape.cores..=shape.cores.div_ceil(size).max(shape.gpu_count()) * size)
                    .contains(&(cores / count))
            });
        let is_total = self.request.total.is_some();
        let key = if is_total { "cores_per_gpu" } else { "cores" };
        self.expect(is_rounded || shape.cores.to_string() == found, key, shape.cores, found);
        let found =
            gpus.iter().map(|held| format!("{}:{}", held.kind, per_node(held.count))).join(",");
        let met = match (&shape.gpus, gpus.as_slice()) {
            (None, []) => true,
            (Some(wanted), [GpuCount { kind, count: total }]) => {
                let unnameable =
                    wanted.kind.as_ref().is_some_and(|kind| !cluster.settings.tracks(kind));
                *total == wanted.count * count
                    && (wanted.accepts(kind) || (unnameable && !kind.is_named()))
            }
            _ => false,
        };
        self.expect(met, "gpus", shape.gpus.iter().join(""), found);
        if cluster.release.has_comments() {
            let (key, found) = match is_total {
                true => ("memory_per_gpu", entries::budget_per_gpu(reservation)),
                false => ("memory", reservation.budget()),
            };
            self.expect_same(key, shape.memory.iter().join(""), found.iter().join(""));
        }
        let may_be_linked = |&id: &NodeId| {
            let node = &cluster.nodes[id];
            let mut own =
                cluster.hidden_ids_on(id).filter(|(held, _)| held.name == reservation.name);
            // Only the ids that its jobs show are sure, and those must be within one linked set.
            own.all(|(_, hidden)| {
                node.linked_sets(&node.all_gpus())
                    .iter()
                    .any(|set| hidden.known.gpus.is_subset(set))
                    && hidden.gpus.iter().all(|missing| {
                        let open = missing.among.iter().chain(hidden.known.gpus.iter()).collect();
                        let least = hidden.known.gpus.len() + missing.count.start();
                        least < 2 || node.linked_sets(&open).iter().any(|set| set.len() >= least)
                    })
            })
        };
        let is_linked = !shape.needs_links() || reservation.nodes.iter().all(may_be_linked);
        self.expect(is_linked, "linked_gpus", true, "GPUs without a link");
        // Where Slurm leaves out core ids, there is nothing to hold against it.
        let may_be_local = |&node: &NodeId| {
            let possible = possible_holdings(cluster, reservation, node);
            !possible.iter().map(|holding| &holding.cores).all_equal()
                || possible
                    .iter()
                    .any(|holding| shape.affinity.is_met(&cluster.nodes[node], holding))
        };
        let met = reservation.nodes.iter().all(may_be_local);
        self.expect(met, "affinity", shape.affinity.name(), "cores on other sockets");
    }

    /// With whole nodes, the amounts are the least that each node must have.
    fn whole_amounts(&mut self, shape: &Shape) {
        for node in self.reservation.nodes.iter().map(|&node| &self.cluster.nodes[node]) {
            let enough_gpus = shape.gpus.as_ref().is_none_or(|gpus| {
                node.gpu_types()
                    .into_iter()
                    .any(|kind| gpus.accepts(kind) && node.gpus_of(kind).len() >= gpus.count)
            });
            let enough = enough_gpus
                && node.usable_cores().len() >= shape.cores
                && node.usable_memory() >= shape.memory.unwrap_or_default();
            self.expect(enough, "nodes", "larger ones", &node.name);
        }
    }

    fn times(&mut self, start: Start, length: Length, recurrence: Option<Recurrence>) {
        let clock = &self.cluster.clock;
        let request = self.request;
        let found = self.reservation.schedule;
        let word = |recurrence: Option<_>| recurrence.map_or("", Recurrence::name).to_owned();
        self.expect_same("recur", word(recurrence), word(found.recurrence));
        let wanted = request.schedule_from(request.fixed_start(clock.now).unwrap_or(found.start));
        if request.flags.contains(&Flag::TimeFloat) {
            let [wanted, found] = [wanted, found].map(|schedule| schedule.start.since(clock.now));
            let is_met = (wanted.0 - found.0).abs() <= MINUTE.0;
            return self.expect(is_met, "start", format!("now+{wanted}"), format!("now+{found}"));
        }
        // A recurring reservation has moved on to its next occurrence, so that is the one to
        // compare.
        let current =
            wanted.occurrences(found.start, clock).next().filter(|_| found.recurrence.is_some());
        let current = current.unwrap_or(wanted);
        let on_time = match start {
            // A replacement starts when it is made, and once both have started they cannot be told
            // apart.
            Start::At(_) => {
                // A pinned `now` was made a little later, and recurs at that time.
                let is_late = found.end == current.end
                    && (current.start..=current.start + lateness_allowed(current.length()))
                        .contains(&found.start);
                found.start == current.start
                    || (found.recurrence.is_some() && is_late)
                    || (found.recurrence.is_none() && found.start.max(wanted.start) <= clock.now)
            }
            // These were relative to an earlier now.
            _ => found.start <= wanted.start + MINUTE || found.recurrence.is_some(),
        };
        self.expect(on_time, "start", clock.say(wanted.start), clock.say(found.start));
        match length {
            Length::Permanent => {
                self.expect(
                    found.is_permanent(),
                    "duration",
                    "permanent",
                    format!("an end at {}", clock.say(found.end)),
                );
            }
            Length::Until(end) => {
                let repeated = found.recurrence.is_some()
                    && clock.local(end).time() == clock.local(found.end).time();
                let met = found.end == end || found.end == current.end || repeated;
                self.expect(met, "end", clock.say(end), clock.say(found.end));
            }
            Length::For(length) => {
                let may_be_late = matches!(start, Start::Now | Start::Earliest);
                let slack = if may_be_late { lateness_allowed(length).0 + MINUTE.0 } else { 0 };
                let met = (length.0 - found.length().0).abs() <= slack || found.end == current.end;
                self.expect(met, "duration", length, found.length());
            }
        }
    }
}
