//! The placeholders that could change a pick. Any size would replay, so these are only the sizes at
//! which the controller's choice tips.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use crate::cluster::{Consumable, GpuCount, GpuType, Holding, Id, NodeId};
use crate::command::{Amount, Spelling};
use crate::controller::Controller;
use crate::plan::commands::route::Route;
use crate::request::Problem;

/// The placeholders in front of one request, as a search adds and removes them.
pub(super) struct Placeholders {
    pub amounts: Vec<Amount>,
    pub most: usize,
    /// What they have held so far, between them and the last alone, with the fewest that it took.
    reached: HashMap<[Holding; 2], usize>,
}

impl Placeholders {
    pub fn at_most(most: usize) -> Self {
        Self { amounts: Vec::new(), most, reached: HashMap::new() }
    }

    /// `possibility` has these placeholders and one more as its newest bookings.
    pub fn leads_somewhere_new(&mut self, possibility: &Controller<'_>, node: NodeId) -> bool {
        let count = self.amounts.len() + 1;
        let mut together = Holding::default();
        let held = possibility
            .bookings(node)
            .tail(count)
            .map(|booking| &booking.share.holding)
            .collect_vec();
        held.iter().for_each(|holding| together.add(holding));
        let fewest = self.reached.entry([together, held[count - 1].clone()]).or_insert(usize::MAX);
        let is_new = count < *fewest;
        *fewest = count.min(*fewest);
        is_new
    }
}

/// The ids that the controller will not pick for the route.
pub(super) fn out_of_reach(
    problem: &Problem<'_>,
    id: NodeId,
    route: &Route,
    possibility: &Controller<'_>,
) -> Holding {
    let mut taken = problem.held_by_jobs(&problem.demands[route.tenant.demand], id);
    let avoided = possibility
        .bookings(id)
        .filter(|booking| !booking.whole && possibility.avoids(&route.create.schedule, booking));
    avoided.for_each(|booking| taken.add(&booking.share.holding));
    taken
}

/// The sizes that the next placeholder before the route could usefully have.
pub(super) fn worth_trying(
    problem: &Problem<'_>,
    id: NodeId,
    route: &Route,
    possibility: &Controller<'_>,
) -> Vec<Amount> {
    let cluster = problem.cluster;
    let demand = &problem.demands[route.tenant.demand];
    let node = &cluster.nodes[id];
    let taken = out_of_reach(problem, id, route, possibility);
    let partial = possibility.bookings(id).filter(|booking| !booking.whole);
    let competitors =
        partial.filter(|booking| booking.schedule.overlaps(&demand.schedule, &cluster.clock));
    let mut sizes = Vec::new();
    // The controller will not keep clear of these, so a placeholder of their size has to stand in
    // for each.
    for booking in
        competitors.filter(|booking| !possibility.avoids(&route.create.schedule, booking))
    {
        let holding = &booking.share.holding;
        let kind = holding.gpus.iter().next().map(|gpu| &node.gpu(gpu).kind);
        sizes.push((holding.cores.len(), kind.map(|kind| (kind, holding.gpus.len()))));
        sizes.extend(holding.cores.iter().last().map(|top| (top.index() + 1, None)));
    }
    let free_cores = node.usable_cores().without(&taken.cores);
    let free = node.split(&free_cores);

    // GPUs of no particular socket draw on every socket, unless only the cores that are wanted are
    // left. That is also how a node is kept to its share of a total.
    if route.must_take_all || node.gpus.iter().any(|gpu| gpu.affinity.is_empty()) {
        sizes.push((free_cores.len().saturating_sub(demand.shape.cores), None));
    }
    // Where the trial job asks for all memory, it looks past every job, and takes their GPUs unless
    // a placeholder has them (rule `old-admission`).
    if let Some(kind) =
        route.tenant.gpu_type.as_ref().filter(|_| !cluster.release.uses_default_memory())
    {
        let of_kind = node.gpus_of(kind);
        let is_at_risk = of_kind.meets(&problem.held_by_jobs(demand, id).gpus);
        sizes.extend((1..of_kind.len()).filter(|_| is_at_risk).map(|gpus| (1, Some((kind, gpus)))));
    }
    // Each core of a placeholder takes a socket.
    if cluster.settings.consumable == Consumable::Socket {
        sizes.extend((1..node.sockets).map(|sockets| (sockets, None)));
    }
    // The hold against jobs that name no type lands on the first free devices, so those before its
    // own must go.
    let untyped = GpuType(None);
    if route.is_leak_free && route.tenant.gpu_type.is_some() && node.gpu_types().len() > 1 {
        let idle = node.all_gpus().without(&taken.gpus).len();
        sizes.extend((1..idle).map(|gpus| (1, Some((&untyped, gpus)))));
    }

    // What a socket could have to be cut down to for `local`: its GPUs' cores, without and with the
    // remainder.
    let each = demand.shape.cores_per_gpu();
    let gpus = demand.shape.gpu_count();
    let shares = (1..=gpus)
        .flat_map(|count| [count * each, count * each + demand.shape.cores % gpus])
        .collect_vec();

    // With GPUs, a placeholder lands on the socket with the most free cores.
    for kind in node.gpu_types().into_iter().filter(|_| cluster.release.reserves_gpus()) {
        let idle = node.gpus_of(kind).without(&taken.gpus);
        let with_gpus = node
            .socket_ids()
            .map(|socket| (free[socket.index()], node.gpus_on(socket).within(&idle).len()));
        let Some((cores, gpus)) =
            with_gpus.filter(|(_, gpus)| *gpus > 0).min_by_key(|(cores, _)| Reverse(*cores))
        else {
            continue;
        };
        let below_another = free.iter().filter_map(|other| (cores + 1).checked_sub(*other));

        let leaving_a_share = shares.iter().filter_map(|share| cores.checked_sub(*share));
        let counts = below_another
            .chain([1, cores])
            .chain(leaving_a_share)
            .filter(|&count| count <= cores)
            .collect_vec();
        sizes.extend(
            (1..=gpus).cartesian_product(counts).map(|(gpus, cores)| (cores, Some((kind, gpus)))),
        );
    }

    // Without, it is dealt evenly or fills the first socket, depending on the release and settings.
    let open = node.split(&free_cores.without(&node.restricted.cores));
    for &level in &open {
        sizes.push((open.iter().map(|&count| count.min(level)).sum(), None));
        sizes.push((level, None));
        sizes.extend(shares.iter().filter_map(|share| Some((level.checked_sub(*share)?, None))));
    }
    let sizes = sizes.into_iter().filter(|(cores, _)| *cores > 0).unique();
    let amount = |(cores, gpus): (usize, Option<(&GpuType, usize)>)| {
        let gpus = gpus
            .map(|(kind, count)| GpuCount { kind: cluster.settings.reservable_as(kind), count });
        // The scratch partition gives each GPU a core, and would raise a smaller count to that.
        let is_raised = route.uses_scratch() && cluster.release.raises_cores_for_gpus();
        let least = gpus.as_ref().filter(|_| is_raised).map_or(1, |gpus| gpus.count);
        let spelling = Spelling::preferred(cluster.release, 1);
        Amount { cores: cores.max(least), gpus, shards: None, spelling }
    };
    sizes.map(amount).collect()
}
