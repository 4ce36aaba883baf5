//! Which nodes the trial job takes, and how much of its total each one has to give (rules
//! `node-choice` and `multi-node`).

use itertools::Itertools;

use super::offer::{NodeOffer, Rank, no_cores_beside};
use super::pick::SelectedNode;
use super::sockets::{self, BindingPass, SocketFit};
use super::trial::{Candidate, TrialJob};
use super::{Grant, Refusal, pick};
use crate::cluster::{Consumable, Id, Rule};
use crate::command::Spelling;

/// The controller's own limit on a job's nodes.
const MAX_JOB_NODES: usize = 500_000;
/// After a failure the controller drops one node and starts again, which is quadratic. Past this
/// many nodes times rounds, the answer is "unknown".
const MAX_RETRY_WORK: usize = 200_000;

/// Nodes that follow each other in the controller's order and have the same rank.
type Run<'a, 'b> = Vec<(&'b mut NodeOffer<'a>, SocketFit)>;

/// Offers are made on demand, since the first node that fits often ends the search.
type MakeOffer<'a, 'b> = &'b dyn Fn(&Candidate) -> Result<NodeOffer<'a>, Refusal>;

/// Takes nodes until the trial job has enough, and returns the ids that it gets on them.
pub(super) fn choose<'a>(
    trial: &TrialJob<'a>,
    nodes: &[&Candidate],
    offer: MakeOffer<'a, '_>,
) -> Result<Grant, Refusal> {
    let remaining = Remaining::new(trial);
    let taken = if remaining.max_nodes == 1 && trial.release().takes_first_node() {
        first_that_fits(&remaining, nodes, offer)?
    } else {
        several_nodes(&remaining, nodes, offer)?
    };
    pick::grant(trial, taken)
}

/// What the trial job still has to find, as it goes from node to node.
#[derive(Clone)]
struct Remaining<'a, 'b> {
    trial: &'b TrialJob<'a>,
    /// It fails without this many more nodes.
    needed_nodes: usize,
    /// It goes on to take this many, even once it has enough.
    wanted_nodes: usize,
    max_nodes: usize,
    needed_cpus: usize,
    /// The CPUs that it may take in all, which `DefCpuPerGPU` raises.
    max_cpus: usize,
    /// There is one count for each GPU entry of the spec. It is 0 unless `TRES=` gives a total.
    needed_gpus: Vec<usize>,
}

impl<'a, 'b> Remaining<'a, 'b> {
    fn new(trial: &'b TrialJob<'a>) -> Self {
        let spec = trial.spec;
        let least = spec.least_nodes();
        let totals = spec.spelling == Some(Spelling::Total);
        let needed_gpus =
            spec.gpus.iter().map(|gpus| if totals { gpus.count } else { 0 }).collect_vec();
        let fixed = !spec.nodes.is_empty() || spec.node_count.is_some();
        let most = needed_gpus.iter().copied().filter(|&count| count >= least).min();
        let most = if fixed { least } else { most.unwrap_or(MAX_JOB_NODES) };
        let needed_cpus = spec.total_cores().unwrap_or(least);
        let needed_nodes = least.max(
            spec.cores_per_node().map_or(0, |each| spec.total_cores().unwrap_or(0).div_ceil(each)),
        );
        let spreads = trial.release().spreads_cores_over_nodes()
            && needed_gpus.iter().all(|&count| count == 0);
        let wanted_nodes = needed_nodes.max(if spreads { most } else { 0 });
        let by_tasks = spec.total_cores().filter(|_| spec.cores_per_node().is_none());
        Self {
            trial,
            needed_nodes,
            wanted_nodes,
            max_nodes: most.min(by_tasks.unwrap_or(most).max(least)),
            needed_cpus,
            max_cpus: needed_cpus.max(pick::cpus_for_gpus(trial, least)),
            needed_gpus,
        }
    }

    fn has_enough(&self) -> bool {
        self.needed_nodes == 0
            && self.needed_cpus == 0
            && self.needed_gpus.iter().all(|&count| count == 0)
    }

    fn is_over(&self) -> bool {
        self.max_nodes == 0 || (self.wanted_nodes == 0 && self.has_enough())
    }

    fn fit(&self, offer: &mut NodeOffer<'_>, pass: BindingPass) -> Result<SocketFit, Refusal> {
        let others = self.needed_nodes.saturating_sub(1);
        let leaves_some = self.trial.release().settles_totals_by_node();
        let rest = |&needed: &usize| match needed {
            0 if !leaves_some => usize::MAX,
            _ if !leaves_some => needed,
            0 => 1,
            _ if needed > others => needed - others,
            _ => usize::MAX,
        };
        sockets::fit(self.trial, offer, pass, &self.needed_gpus.iter().map(rest).collect_vec())
    }

    /// Each node gives all that it has, short of one core for each node still to come.
    fn take(&mut self, offer: &mut NodeOffer<'a>, mut fit: SocketFit) -> SelectedNode<'a> {
        let trial = self.trial;
        let node = offer.hardware;
        let unit = trial.cpus_per_core(node)
            * if trial.consumable() == Consumable::Socket { node.cores_per_socket } else { 1 };
        let allowed = self.max_cpus.saturating_sub(self.needed_nodes.saturating_sub(1) * unit);
        if fit.cpus > allowed && !trial.is_exclusive() {
            let each = trial.spec.cores_per_node().unwrap_or(1);
            fit.cpus = allowed.max(each).max(fit.bound_cores * trial.cpus_per_core(node));
            offer.cpus = fit.cpus;
        }
        if trial.spec.spelling == Some(Spelling::Total) && !fit.gpus.is_empty() {
            for ((needed, gpus), gpu_offer) in
                self.needed_gpus.iter_mut().zip(&mut fit.gpus).zip(&offer.gpu_offers)
            {
                *gpus = if *needed > 0 { (*gpus).clamp(1, *needed) } else { (*gpus).max(1) };
                *needed = needed.saturating_sub(*gpus);
                let lent = gpu_offer.lent.within(&fit.cores);
                fit.cores.remove(&lent.without(&lent.lowest(*gpus * node.restricted.per_gpu)));
            }
            if trial.release().settles_totals_by_node() {
                let own = self.needed_cpus.saturating_sub(self.needed_nodes.saturating_sub(1));
                fit.most_tasks = fit.most_tasks.map(|most| most.min(own.max(1)));
                offer.cpus = fit.cpus;
            }
        }
        self.needed_cpus = self.needed_cpus.saturating_sub(fit.cpus);
        self.max_cpus = self.max_cpus.saturating_sub(fit.cpus);
        for count in [&mut self.needed_nodes, &mut self.wanted_nodes, &mut self.max_nodes] {
            *count = count.saturating_sub(1);
        }
        SelectedNode { offer: offer.clone(), fit }
    }

    fn finish(&self, taken: Vec<SelectedNode<'a>>) -> Result<Vec<SelectedNode<'a>>, Refusal> {
        if self.has_enough() { Ok(taken) } else { Err(self.shortfall(&taken)) }
    }

    /// Says what the nodes that were taken fall short in.
    fn shortfall(&self, taken: &[SelectedNode<'_>]) -> Refusal {
        let spec = self.trial.spec;
        let short_gpus = spec.gpus.iter().zip(&self.needed_gpus).find(|(_, needed)| **needed > 0);
        match (taken, short_gpus) {
            ([only], None)
                if spec.least_nodes() == 1 && self.needed_nodes == 0 && !spec.gpus.is_empty() =>
            {
                sockets::too_few_cores(
                    only.offer.hardware,
                    only.fit.cpus,
                    only.fit.cpus + self.needed_cpus,
                )
            }
            ([only], Some((gpus, needed))) if spec.least_nodes() == 1 => {
                no_cores_beside(only.offer.hardware, gpus.count - needed)
            }
            _ => {
                let gpus = short_gpus.map_or(0, |(_, &needed)| needed);
                let short =
                    [(self.needed_nodes, "nodes"), (self.needed_cpus, "cores"), (gpus, "GPUs")];
                let mut short = short
                    .iter()
                    .filter(|(count, _)| *count > 0)
                    .map(|(count, noun)| format!("{noun} by {count}"));
                Refusal::by(
                    Rule::MultiNode,
                    format!("going from node to node, it falls short in {}", short.join(", ")),
                )
            }
        }
    }
}

/// The second pass can differ only where the first one counts cores for each GPU, or clears
/// sockets.
fn passes(trial: &TrialJob<'_>) -> &'static [BindingPass] {
    if trial.spec.gpus.is_empty() {
        &[BindingPass::Even]
    } else {
        &[BindingPass::Even, BindingPass::Any]
    }
}

/// Takes the first node that fits, by `Weight` and then in order.
fn first_that_fits<'a>(
    remaining: &Remaining<'a, '_>,
    nodes: &[&Candidate],
    offer: MakeOffer<'a, '_>,
) -> Result<Vec<SelectedNode<'a>>, Refusal> {
    let cluster = remaining.trial.cluster();
    let by_weight = nodes.iter().sorted_by_key(|candidate| {
        let node = &cluster.nodes[candidate.node];
        (node.is_powered_off(), node.weight)
    });
    let mut offers = Vec::new();
    let mut refusal = None;
    // The GPUs of a node that falls short stay counted, so a later node can pass for enough and
    // then fail.
    let attempt = |offer: &mut NodeOffer<'a>, pass: BindingPass, needed_gpus: &mut Vec<usize>| {
        let mut remaining = Remaining { needed_gpus: needed_gpus.clone(), ..remaining.clone() };
        let fit = remaining.fit(offer, pass)?;
        let taken = vec![remaining.take(offer, fit)];
        remaining.needed_nodes = 0;
        needed_gpus.clone_from(&remaining.needed_gpus);
        remaining.finish(taken)
    };
    let mut first_count = remaining.needed_gpus.clone();
    let mut second_count = remaining.needed_gpus.clone();
    for candidate in by_weight {
        let outcome = offer(candidate).and_then(|mut offer| {
            offers.push(offer.clone());
            attempt(&mut offer, BindingPass::Even, &mut first_count)
        });
        match outcome {
            Ok(taken) => return Ok(taken),
            Err(cause) => refusal = refusal.or(Some(cause)),
        }
    }
    for mut offer in
        offers.into_iter().filter(|_| passes(remaining.trial).contains(&BindingPass::Any))
    {
        match attempt(&mut offer, BindingPass::Any, &mut second_count) {
            Ok(taken) => return Ok(taken),
            Err(cause) => refusal = Some(cause),
        }
    }
    Err(refusal.unwrap_or_else(|| remaining.shortfall(&[])))
}

/// Takes the named nodes, or else runs of neighbouring nodes. After each failure the controller
/// drops its smallest node and starts again.
fn several_nodes<'a>(
    remaining: &Remaining<'a, '_>,
    nodes: &[&Candidate],
    offer: MakeOffer<'a, '_>,
) -> Result<Vec<SelectedNode<'a>>, Refusal> {
    let trial = remaining.trial;
    let offers = nodes.iter().map(|candidate| offer(candidate));
    if !trial.spec.nodes.is_empty() {
        let mut offers: Vec<NodeOffer<'a>> = offers.try_collect()?;
        let mut outcome = named_nodes(remaining.clone(), &mut offers, BindingPass::Even);
        if passes(trial).contains(&BindingPass::Any) {
            outcome =
                outcome.or_else(|_| named_nodes(remaining.clone(), &mut offers, BindingPass::Any));
        }
        return outcome;
    }
    let mut offers = offers.filter_map(Result::ok).collect_vec();
    let mut outcome = consecutive_nodes(remaining.clone(), &mut offers, BindingPass::Even);
    let mut work = 0;
    while outcome.is_err()
        && offers.len() >= remaining.needed_nodes
        && could_suffice(remaining, &offers)
    {
        outcome = consecutive_nodes(remaining.clone(), &mut offers, BindingPass::Any);
        work += offers.len();
        if work > MAX_RETRY_WORK && outcome.is_err() {
            return Err(Refusal::unknown(
                Rule::NodeChoice,
                "the controller's search over so many nodes is not followed to its end",
            ));
        }
        let resources = |offer: &NodeOffer<'_>| {
            let gpus: usize = offer.gpu_offers.iter().map(|gpu_offer| gpu_offer.expected).sum();
            if trial.release().weighs_cpus_by_gpus() {
                offer.cpus * gpus.max(1)
            } else {
                offer.cpus + gpus
            }
        };
        let Some(smallest) = offers.iter().map(resources).position_min() else { break };
        offers.remove(smallest);
    }
    outcome
}

/// Whether the best nodes that it may take have enough between them, if each is counted generously.
fn could_suffice(remaining: &Remaining<'_, '_>, offers: &[NodeOffer<'_>]) -> bool {
    let best = |amounts: Vec<usize>| {
        amounts.into_iter().k_largest(remaining.max_nodes.min(offers.len())).sum::<usize>()
    };
    let fitting = offers
        .iter()
        .filter(|&offer| remaining.fit(&mut offer.clone(), BindingPass::Any).is_ok())
        .collect_vec();
    let gpus =
        |entry: usize| best(fitting.iter().map(|offer| offer.gpu_offers[entry].expected).collect());
    fitting.len() >= remaining.needed_nodes
        && best(fitting.iter().map(|offer| offer.cpus).collect()) >= remaining.needed_cpus
        && remaining.needed_gpus.iter().enumerate().all(|(entry, &needed)| gpus(entry) >= needed)
}

fn named_nodes<'a>(
    mut remaining: Remaining<'a, '_>,
    offers: &mut [NodeOffer<'a>],
    pass: BindingPass,
) -> Result<Vec<SelectedNode<'a>>, Refusal> {
    let mut taken = Vec::new();
    for offer in offers {
        let fit = remaining.fit(offer, pass)?;
        taken.push(remaining.take(offer, fit));
    }
    remaining.finish(taken)
}

/// Neighbouring nodes of one rank form a run. The controller uses up the tightest run that has
/// enough, or else the largest, and goes on to the next.
fn consecutive_nodes<'a>(
    mut remaining: Remaining<'a, '_>,
    offers: &mut [NodeOffer<'a>],
    pass: BindingPass,
) -> Result<Vec<SelectedNode<'a>>, Refusal> {
    let mut runs: Vec<Run<'a, '_>> = Vec::new();
    for offer in offers {
        let Ok(fit) = remaining.fit(offer, pass) else { continue };
        let continues = |(last, _): &(&mut NodeOffer<'a>, SocketFit)| {
            last.node.index() + 1 == offer.node.index() && last.rank() == offer.rank()
        };
        match runs.last_mut().filter(|run| run.last().is_some_and(continues)) {
            Some(run) => run.push((offer, fit)),
            None => runs.push(vec![(offer, fit)]),
        }
    }
    let mut taken = Vec::new();
    while let Some(best) = best_run(&remaining, &runs).filter(|_| !remaining.is_over()) {
        let mut run = runs.remove(best);
        let alone = run.iter().positions(|member| covers(&remaining, std::slice::from_ref(member)));
        if let Some(tightest) = alone
            .min_by_key(|&position| run[position].1.cpus)
            .filter(|_| remaining.wanted_nodes <= 1)
        {
            run = vec![run.swap_remove(tightest)];
        }
        for (offer, fit) in run {
            if !remaining.is_over()
                && (remaining.max_nodes > 1 || fit.cpus >= remaining.needed_cpus)
            {
                taken.push(remaining.take(offer, fit));
            }
        }
    }
    taken.sort_by_key(|taken| taken.offer.node);
    remaining.finish(taken)
}

/// Whether the run has all the CPUs and GPUs that are still needed.
fn covers(remaining: &Remaining<'_, '_>, run: &[(&mut NodeOffer<'_>, SocketFit)]) -> bool {
    let gpus = |entry: usize| run.iter().map(|(_, fit)| fit.gpus[entry]).sum::<usize>();
    run.iter().map(|(_, fit)| fit.cpus).sum::<usize>() >= remaining.needed_cpus
        && remaining.needed_gpus.iter().enumerate().all(|(entry, &needed)| gpus(entry) >= needed)
}

/// Returns the position of the run that the controller takes next.
fn best_run(remaining: &Remaining<'_, '_>, runs: &[Run<'_, '_>]) -> Option<usize> {
    struct Summary {
        position: usize,
        rank: Rank,
        cpus: usize,
        is_enough: bool,
    }
    let summaries = runs.iter().enumerate().map(|(position, run)| Summary {
        position,
        rank: run[0].0.rank(),
        cpus: run.iter().map(|(_, fit)| fit.cpus).sum(),
        is_enough: run.len() >= remaining.needed_nodes && covers(remaining, run),
    });
    // This is not an ordering: a larger run that is not enough displaces a smaller one that is.
    let best = summaries.reduce(|best, next| {
        let is_better = if next.is_enough {
            !best.is_enough || next.cpus < best.cpus
        } else {
            next.cpus > best.cpus
        };
        if next.rank < best.rank || (next.rank == best.rank && is_better) { next } else { best }
    });
    best.map(|best| best.position)
}
