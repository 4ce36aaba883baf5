//! Which nodes the pretend job takes, and how much of its total each one has to give (rules
//! `node-choice` and `multi-node`).

use itertools::Itertools;

use super::offer::Offer;
use super::sockets::{self, Fit, Pass};
use super::trial::{Candidate, TrialJob};
use super::{Grant, Refusal, pick};
use crate::cluster::{Consumable, Id, Rule};
use crate::command::Spelling;

/// The controller's own limit on a job's nodes.
const ANY_NUMBER: usize = 500_000;
/// After a failure the controller drops one node and starts again. This bounds nodes times rounds.
const MOST_RETRY_WORK: usize = 200_000;

pub(super) struct Taken<'a> {
    pub offer: Offer<'a>,
    pub fit: Fit,
}

type Offers<'a, 'b> = &'b dyn Fn(&Candidate) -> Result<Offer<'a>, Refusal>;

pub(super) fn choose<'a>(
    trial: &TrialJob<'a>,
    nodes: &[&Candidate],
    offer: Offers<'a, '_>,
) -> Result<Grant, Refusal> {
    let tally = Tally::new(trial);
    let taken = match tally.room == 1 && trial.release().takes_first_node() {
        true => first_that_fits(&tally, nodes, offer)?,
        false => several(&tally, nodes, offer)?,
    };
    pick::grant(trial, taken)
}

/// What is still to be found.
#[derive(Clone)]
struct Tally<'a, 'b> {
    trial: &'b TrialJob<'a>,
    /// Nodes that it needs, nodes that it would like, and nodes that it may still take.
    needed_nodes: usize,
    wanted_nodes: usize,
    room: usize,
    needed_cpus: usize,
    /// The CPUs that it may take in all, which `DefCpuPerGPU` raises.
    allowance: usize,
    /// For each GPU entry of a `TRES=` order.
    needed_gpus: Vec<usize>,
}

impl<'a, 'b> Tally<'a, 'b> {
    fn new(trial: &'b TrialJob<'a>) -> Self {
        let order = trial.order;
        let least = order.least_nodes();
        let totals = order.spelling == Some(Spelling::Total);
        let needed_gpus =
            order.gpus.iter().map(|gpus| if totals { gpus.count } else { 0 }).collect_vec();
        let fixed = !order.nodes.is_empty() || order.node_count.is_some();
        let most = needed_gpus.iter().copied().filter(|&count| count >= least).min();
        let most = if fixed { least } else { most.unwrap_or(ANY_NUMBER) };
        let needed_cpus = order.total_cores().unwrap_or(least);
        let needed_nodes = least.max(
            order
                .cores_per_node()
                .map_or(0, |each| order.total_cores().unwrap_or(0).div_ceil(each)),
        );
        let spreads =
            trial.release().has_revised_selector() && needed_gpus.iter().all(|&count| count == 0);
        let wanted_nodes = needed_nodes.max(if spreads { most } else { 0 });
        let by_tasks = order.total_cores().filter(|_| order.cores_per_node().is_none());
        Self {
            trial,
            needed_nodes,
            wanted_nodes,
            room: most.min(by_tasks.unwrap_or(most).max(least)),
            needed_cpus,
            allowance: needed_cpus.max(pick::cpus_for_gpus(trial, least)),
            needed_gpus,
        }
    }

    fn has_enough(&self) -> bool {
        self.needed_nodes == 0
            && self.needed_cpus == 0
            && self.needed_gpus.iter().all(|&count| count == 0)
    }

    fn is_over(&self) -> bool {
        self.room == 0 || (self.wanted_nodes == 0 && self.has_enough())
    }

    fn fit(&self, offer: &mut Offer<'_>, pass: Pass) -> Result<Fit, Refusal> {
        let others = self.needed_nodes.saturating_sub(1);
        let rest = |&needed: &usize| match needed {
            0 => 1,
            _ if needed > others => needed - others,
            _ => usize::MAX,
        };
        sockets::fit(self.trial, offer, pass, &self.needed_gpus.iter().map(rest).collect_vec())
    }

    /// Each node gives all that it has, short of one core for each node still to come.
    fn take(&mut self, offer: &mut Offer<'a>, mut fit: Fit) -> Taken<'a> {
        let trial = self.trial;
        let node = offer.hardware;
        let unit = trial.cpus_per_core(node)
            * if trial.consumable() == Consumable::Socket { node.cores_per_socket } else { 1 };
        let allowed = self.allowance.saturating_sub(self.needed_nodes.saturating_sub(1) * unit);
        if fit.cpus > allowed && !trial.is_exclusive() {
            let each = trial.order.cores_per_node().unwrap_or(1);
            fit.cpus = allowed.max(each).max(fit.bound_cores * trial.cpus_per_core(node));
            offer.cpus = fit.cpus;
        }
        if trial.order.spelling == Some(Spelling::Total) && !fit.gpus.is_empty() {
            for ((needed, gpus), stock) in
                self.needed_gpus.iter_mut().zip(&mut fit.gpus).zip(&offer.stocks)
            {
                *gpus = if *needed > 0 { (*gpus).clamp(1, *needed) } else { (*gpus).max(1) };
                *needed = needed.saturating_sub(*gpus);
                let lent = stock.lent.within(&fit.cores);
                fit.cores.remove(&lent.without(&lent.lowest(*gpus * node.restricted.per_gpu)));
            }
            offer.cpus = fit.cpus;
        }
        self.needed_cpus = self.needed_cpus.saturating_sub(fit.cpus);
        self.allowance = self.allowance.saturating_sub(fit.cpus);
        for count in [&mut self.needed_nodes, &mut self.wanted_nodes, &mut self.room] {
            *count = count.saturating_sub(1);
        }
        Taken { offer: offer.clone(), fit }
    }

    fn shortfall(&self, taken: &[Taken<'_>]) -> Refusal {
        let order = self.trial.order;
        let short_gpus = order.gpus.iter().zip(&self.needed_gpus).find(|(_, needed)| **needed > 0);
        match (taken, short_gpus) {
            ([only], None)
                if order.least_nodes() == 1 && self.needed_nodes == 0 && !order.gpus.is_empty() =>
            {
                sockets::too_few_cores(
                    only.offer.hardware,
                    only.fit.cpus,
                    only.fit.cpus + self.needed_cpus,
                )
            }
            ([only], Some((gpus, needed))) if order.least_nodes() == 1 => {
                super::offer::no_cores_beside(only.offer.hardware, gpus.count - needed)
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
fn passes(trial: &TrialJob<'_>) -> &'static [Pass] {
    if trial.order.gpus.is_empty() { &[Pass::Even] } else { &[Pass::Even, Pass::Any] }
}

/// For a single node, 26.05 takes the first that fits, by `Weight` and then in order.
fn first_that_fits<'a>(
    tally: &Tally<'a, '_>,
    nodes: &[&Candidate],
    offer: Offers<'a, '_>,
) -> Result<Vec<Taken<'a>>, Refusal> {
    let cluster = tally.trial.cluster();
    let by_weight = nodes.iter().sorted_by_key(|candidate| {
        let node = &cluster.nodes[candidate.node];
        (node.is_powered_off(), node.weight)
    });
    let mut offers = Vec::new();
    let mut refusal = None;
    // The GPUs of a node that falls short stay counted, so a later node can pass for enough and
    // then fail.
    let attempt = |offer: &mut Offer<'a>, pass: Pass, needed_gpus: &mut Vec<usize>| {
        let mut tally = Tally { needed_gpus: needed_gpus.clone(), ..tally.clone() };
        let fit = tally.fit(offer, pass)?;
        let taken = vec![tally.take(offer, fit)];
        tally.needed_nodes = 0;
        needed_gpus.clone_from(&tally.needed_gpus);
        if tally.has_enough() { Ok(taken) } else { Err(tally.shortfall(&taken)) }
    };
    let mut first_count = tally.needed_gpus.clone();
    let mut second_count = tally.needed_gpus.clone();
    for candidate in by_weight {
        let outcome = offer(candidate).and_then(|offer| {
            offers.push(offer.clone());
            attempt(&mut { offer }, Pass::Even, &mut first_count)
        });
        match outcome {
            Ok(taken) => return Ok(taken),
            Err(cause) => refusal = refusal.or(Some(cause)),
        }
    }
    for mut offer in offers.into_iter().filter(|_| passes(tally.trial).contains(&Pass::Any)) {
        match attempt(&mut offer, Pass::Any, &mut second_count) {
            Ok(taken) => return Ok(taken),
            Err(cause) => refusal = Some(cause),
        }
    }
    Err(refusal.unwrap_or_else(|| tally.shortfall(&[])))
}

fn several<'a>(
    tally: &Tally<'a, '_>,
    nodes: &[&Candidate],
    offer: Offers<'a, '_>,
) -> Result<Vec<Taken<'a>>, Refusal> {
    let trial = tally.trial;
    let offers = nodes.iter().map(|candidate| offer(candidate));
    if !trial.order.nodes.is_empty() {
        let mut offers: Vec<Offer<'a>> = offers.try_collect()?;
        let mut outcome = named(tally.clone(), &mut offers, Pass::Even);
        if passes(trial).contains(&Pass::Any) {
            outcome = outcome.or_else(|_| named(tally.clone(), &mut offers, Pass::Any));
        }
        return outcome;
    }
    let mut offers = offers.filter_map(Result::ok).collect_vec();
    let mut outcome = in_runs(tally.clone(), &mut offers, Pass::Even);
    let mut work = 0;
    while outcome.is_err() && offers.len() >= tally.needed_nodes && could_suffice(tally, &offers) {
        outcome = in_runs(tally.clone(), &mut offers, Pass::Any);
        work += offers.len();
        if work > MOST_RETRY_WORK && outcome.is_err() {
            return Err(Refusal::unknown(
                Rule::NodeChoice,
                "the controller's search over so many nodes is not followed to its end",
            ));
        }
        let worth = |offer: &Offer<'_>| {
            let gpus: usize = offer.stocks.iter().map(|stock| stock.expected).sum();
            if trial.release().has_revised_selector() {
                offer.cpus * gpus.max(1)
            } else {
                offer.cpus + gpus
            }
        };
        let Some(poorest) = offers.iter().map(worth).position_min() else { break };
        offers.remove(poorest);
    }
    outcome
}

/// Whether the best nodes that it may take have enough between them, if each is counted generously.
fn could_suffice(tally: &Tally<'_, '_>, offers: &[Offer<'_>]) -> bool {
    let best = |amounts: Vec<usize>| {
        amounts.into_iter().k_largest(tally.room.min(offers.len())).sum::<usize>()
    };
    let fitting = offers
        .iter()
        .filter(|&offer| tally.fit(&mut offer.clone(), Pass::Any).is_ok())
        .collect_vec();
    let gpus =
        |entry: usize| best(fitting.iter().map(|offer| offer.stocks[entry].expected).collect());
    fitting.len() >= tally.needed_nodes
        && best(fitting.iter().map(|offer| offer.cpus).collect()) >= tally.needed_cpus
        && tally.needed_gpus.iter().enumerate().all(|(entry, &needed)| gpus(entry) >= needed)
}

fn named<'a>(
    mut tally: Tally<'a, '_>,
    offers: &mut [Offer<'a>],
    pass: Pass,
) -> Result<Vec<Taken<'a>>, Refusal> {
    let mut taken = Vec::new();
    for offer in offers {
        let fit = tally.fit(offer, pass)?;
        taken.push(tally.take(offer, fit));
    }
    if tally.has_enough() { Ok(taken) } else { Err(tally.shortfall(&taken)) }
}

/// Neighbouring nodes of one rank form a run. The controller uses up the tightest run that has
/// enough, or else the largest, and goes on to the next.
fn in_runs<'a>(
    mut tally: Tally<'a, '_>,
    offers: &mut [Offer<'a>],
    pass: Pass,
) -> Result<Vec<Taken<'a>>, Refusal> {
    let mut runs: Vec<Vec<(&mut Offer<'a>, Fit)>> = Vec::new();
    for offer in offers {
        let Ok(fit) = tally.fit(offer, pass) else { continue };
        let continues = |(last, _): &(&mut Offer<'a>, Fit)| {
            last.node.index() + 1 == offer.node.index() && last.rank() == offer.rank()
        };
        match runs.last_mut().filter(|run| run.last().is_some_and(continues)) {
            Some(run) => run.push((offer, fit)),
            None => runs.push(vec![(offer, fit)]),
        }
    }
    let mut taken = Vec::new();
    while let Some(best) = best_run(&tally, &runs).filter(|_| !tally.is_over()) {
        let mut run = runs.remove(best);
        let alone = run.iter().positions(|member| covers(&tally, std::slice::from_ref(member)));
        if let Some(tightest) =
            alone.min_by_key(|&position| run[position].1.cpus).filter(|_| tally.wanted_nodes <= 1)
        {
            run = vec![run.swap_remove(tightest)];
        }
        for (offer, fit) in run {
            if !tally.is_over() && (tally.room > 1 || fit.cpus >= tally.needed_cpus) {
                taken.push(tally.take(offer, fit));
            }
        }
    }
    taken.sort_by_key(|taken| taken.offer.node);
    if tally.has_enough() { Ok(taken) } else { Err(tally.shortfall(&taken)) }
}

fn covers(tally: &Tally<'_, '_>, run: &[(&mut Offer<'_>, Fit)]) -> bool {
    let gpus = |entry: usize| run.iter().map(|(_, fit)| fit.gpus[entry]).sum::<usize>();
    run.iter().map(|(_, fit)| fit.cpus).sum::<usize>() >= tally.needed_cpus
        && tally.needed_gpus.iter().enumerate().all(|(entry, &needed)| gpus(entry) >= needed)
}

fn best_run(tally: &Tally<'_, '_>, runs: &[Vec<(&mut Offer<'_>, Fit)>]) -> Option<usize> {
    let described = runs.iter().enumerate().map(|(position, run)| {
        let cpus: usize = run.iter().map(|(_, fit)| fit.cpus).sum();
        (position, run[0].0.rank(), cpus, run.len() >= tally.needed_nodes && covers(tally, run))
    });
    // Not an ordering: a larger run that is not enough displaces a smaller one that is.
    let best = described.reduce(|best, next| {
        let (_, best_rank, best_cpus, best_enough) = best;
        let (_, rank, cpus, enough) = next;
        let better = if enough { !best_enough || cpus < best_cpus } else { cpus > best_cpus };
        if rank < best_rank || (rank == best_rank && better) { next } else { best }
    });
    best.map(|(position, ..)| position)
}
