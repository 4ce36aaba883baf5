//! The cheapest or fewest new nodes with which the requests fit.
//!
//! An integer program proposes the best order that is not yet ruled out, and the planning model
//! judges it. The proof that an order falls short says what each node is worth and how much is
//! lacking, which becomes a row of the program. Where it does not, the order is grown as far as it
//! still falls short, which rules out everything up to that. The first proposal that fits is
//! therefore optimal.
//!
//! For a wait, the judge also replays the history. More nodes are taken never to make waits longer.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use itertools::{Itertools, izip};

use super::limits::SHARE_FOR_ORDER_SEARCH;
use super::scenarios::{Row, plan};
use super::waits::{self, ScenarioWaits};
use crate::cluster::{Cluster, IdSet, NodeId, Time};
use crate::deadline::Deadline;
use crate::plan::{Outcome, Plan, Planner};
use crate::request::study::{
    Change, Price, PurchaseObjective, PurchaseQuestion, Scenario, changed,
};
use crate::request::{Batch, Start};
use crate::search::last_that;
use crate::solver::purchase::Orders;
use crate::solver::{CoreSockets, SolveMode, SolveRequest, SolveResult, shortage};
use crate::workload::replay::Workload;

#[derive(Debug)]
pub(crate) struct Purchase {
    /// The scenario's cluster with the nodes that are bought, or with all that are offered if no
    /// order is enough.
    pub cluster: Cluster,
    pub bought: Bought,
}

#[derive(Debug)]
pub(crate) enum Bought {
    Enough {
        /// For each offer.
        counts: Vec<usize>,
        /// If every offer has a price.
        cost: Option<Price>,
        /// The model proves that no better order is enough.
        optimal: bool,
        plan: Plan,
        /// With a history, unless time ran out.
        waits: Option<Box<ScenarioWaits>>,
    },
    /// The plan has the conflict that remains with everything on offer.
    NoneEnough(Plan),
    /// The requests fit, but the wait is not reached with everything on offer.
    TooSlow,
    Unknown,
}

#[derive(Debug)]
pub(crate) struct LaterPurchase {
    /// When the last of the running jobs reaches its time limit.
    pub from: Time,
    pub purchase: Purchase,
}

/// Nodes are delivered long after today's jobs have ended, so both answers matter.
pub(super) fn now_and_later(
    row: &Row<'_>,
    question: &PurchaseQuestion,
    workload: Option<&Workload<'_>>,
    deadline: Deadline,
) -> (Purchase, Option<LaterPurchase>) {
    let ending = row.cluster.jobs.iter().filter(|job| !job.is_open_ended());
    let without_jobs = ending.clone().map(|job| job.end).max().map(|from| {
        let ended = Change::EndJobs(ending.map(|job| job.id).collect());
        (from, changed(&row.cluster, &[ended]))
    });
    let purchase =
        |cluster: &Cluster| cheapest(row.scenario, cluster, question, workload, deadline);
    let now = purchase(&row.cluster);
    let order = |purchase: &Purchase| match &purchase.bought {
        Bought::Enough { counts, cost, .. } => {
            let nodes = counts.iter().sum::<usize>() as u64;
            let cents = cost.map_or(0, |cost| cost.cents);
            let by_cost = question.purchase_objective == PurchaseObjective::Cost;
            Some(if by_cost { [cents, nodes] } else { [nodes, cents] })
        }
        _ => None,
    };
    let later = without_jobs.filter(|_| order(&now) != Some([0, 0]));
    let later = later.map(|(from, cluster)| LaterPurchase { from, purchase: purchase(&cluster) });
    let may_be_less = |later: &LaterPurchase| match order(&later.purchase) {
        Some(less) => order(&now).is_none_or(|more| less < more),
        None => order(&now).is_some() && matches!(later.purchase.bought, Bought::Unknown),
    };
    let later = later.filter(may_be_less);
    (now, later)
}

fn cheapest(
    scenario: &Scenario,
    cluster: &Cluster,
    question: &PurchaseQuestion,
    workload: Option<&Workload<'_>>,
    deadline: Deadline,
) -> Purchase {
    let offers = &question.offers;
    let mut batch = scenario.batch.clone();
    // Reservations that the scenario failed to add need the new nodes too.
    let unmade = scenario.added.requests.iter().filter(|added| added.is_missing(cluster));
    batch.requests.splice(..0, unmade.cloned());
    let batch = &batch;
    let with = |counts: &[usize]| {
        let added =
            izip!(offers, counts).map(|(offer, &count)| Change::AddNodes(offer.nodes.first(count)));
        changed(cluster, &added.collect_vec())
    };
    let most = offers.iter().map(|offer| offer.nodes.names.len()).collect_vec();
    let with_all_offers = with(&most);
    let search = Planner::new(&with_all_offers, deadline.share(SHARE_FOR_ORDER_SEARCH));
    let ends = most.iter().scan(cluster.nodes.len(), |end, count| {
        *end += count;
        Some(*end - count..*end)
    });
    let nodes_of_offers: Vec<Range<usize>> = ends.collect();
    let confined = |counts: &[usize]| {
        let mut not_bought = IdSet::<NodeId>::default();
        izip!(&nodes_of_offers, counts).for_each(|(offered, count)| {
            not_bought.insert_range(offered.start + count..offered.end)
        });
        batch.required().avoiding(&not_bought)
    };
    let finish = |counts: Vec<usize>, optimal: bool| {
        let cluster = with(&counts);
        let plan = placed(&cluster, batch, deadline)?;
        let cost =
            izip!(offers, &counts).map(|(offer, &count)| Some(offer.price?.times(count))).sum();
        let waits = workload
            .and_then(|all| waits::of(all, &cluster, batch, &plan, question.wait, deadline));
        let waits = waits.map(Box::new);
        Some(Purchase { cluster, bought: Bought::Enough { counts, cost, optimal, plan, waits } })
    };
    let known_waits = RefCell::new(HashMap::new());
    // The requests are placed as they would be after this very purchase.
    let is_in_time = |counts: &[usize]| {
        let Some((workload, target)) = workload.zip(question.wait) else { return Some(true) };
        *known_waits.borrow_mut().entry(counts.to_vec()).or_insert_with(|| {
            let cluster = with(counts);
            let plan = plan(&cluster, batch, search.deadline).ok()?;
            let waits = waits::of(workload, &cluster, batch, &plan, Some(target), search.deadline)?;
            Some(waits.within_target >= Some(target.share))
        })
    };
    let prices =
        offers.iter().map(|offer| offer.price.map_or(0, |price| price.cents)).collect_vec();
    let ones = vec![1; offers.len()];
    let goals = if question.purchase_objective == PurchaseObjective::Cost {
        [prices, ones]
    } else {
        [ones, prices]
    };
    let least_worth = |counts: &[usize]| {
        // A start that is searched for is not the one that the proof is about.
        let short = confined(counts);
        let ample = Some(confined(&most)).filter(|ample| !has_earliest(ample))?;
        let found = shortage(&search.problem(&short), &search.problem(&ample), search.deadline)?;
        let worth = nodes_of_offers
            .iter()
            .map(|offered| found.worth[offered.clone()].iter().copied().fold(0.0, f64::max));
        Some((
            worth.collect(),
            found.needed - found.worth[..cluster.nodes.len()].iter().sum::<f64>(),
        ))
    };
    let mut order_search = OrderSearch {
        orders: Orders::new(most.clone(), goals),
        most: &most,
        least_worth: &least_worth,
        deadline: search.deadline,
    };

    let in_model =
        |counts: &[usize]| Some(search.admits(&confined(counts))? && is_in_time(counts)?);
    let on_controller = |counts: &[usize]| {
        Some(in_model(counts)? && !is_always_refused(&search, &confined(counts))?)
    };
    let replays = |counts: &[usize]| {
        let fits = search.trial(&confined(counts)).is_some();
        Some((fits || !search.deadline.has_passed()).then_some(fits)? && is_in_time(counts)?)
    };
    let bought = match order_search.best(in_model) {
        OrderResult::Best(bound) => finish(bound.clone(), true).or_else(|| {
            let bound = match order_search.best(on_controller) {
                OrderResult::Best(higher) => higher,
                _ => bound,
            };
            finish(bound.clone(), true).or_else(|| {
                // A failed replay proves nothing, so an order that is found from here on may not be
                // the best.
                let (OrderResult::Best(counts) | OrderResult::Good(counts)) =
                    order_search.best(replays)
                else {
                    return None;
                };
                let score = |counts: &[usize]| order_search.orders.score(counts)[0];
                let optimal = score(&counts) == score(&bound);
                finish(counts, optimal)
            })
        }),
        OrderResult::Good(counts) => finish(counts, false),
        OrderResult::Nothing if search.admits(&confined(&most)) == Some(true) => {
            Some(Purchase { cluster: with_all_offers.clone(), bought: Bought::TooSlow })
        }
        OrderResult::Nothing => match plan(&with_all_offers, batch, deadline) {
            Ok(plan @ Plan { outcome: Outcome::Infeasible { .. }, .. }) => Some(Purchase {
                cluster: with_all_offers.clone(),
                bought: Bought::NoneEnough(plan),
            }),
            _ => None,
        },
        OrderResult::Unknown => None,
    };
    bought.unwrap_or(Purchase { cluster: with_all_offers, bought: Bought::Unknown })
}

/// Whether it is proved that the requests fit only with cores from sockets that the controller
/// never takes them from (rule `socket-fit`). `None` if time runs out.
fn is_always_refused(planner: &Planner<'_>, batch: &Batch) -> Option<bool> {
    if has_earliest(batch) {
        return Some(false);
    }
    let problem = planner.problem(batch);
    let request = SolveRequest {
        core_sockets: CoreSockets::OfferingSockets,
        ..SolveRequest::new(&problem, SolveMode::Fit, planner.deadline)
    };
    match request.solve() {
        SolveResult::Placed(_) => Some(false),
        SolveResult::Infeasible(_) => Some(true),
        SolveResult::Unknown => None,
    }
}

fn has_earliest(batch: &Batch) -> bool {
    batch.requests.iter().any(|request| request.start == Start::Earliest)
}

fn placed(cluster: &Cluster, batch: &Batch, deadline: Deadline) -> Option<Plan> {
    plan(cluster, batch, deadline).ok().filter(|plan| matches!(plan.outcome, Outcome::Placed(_)))
}

/// An order is a count of nodes for each offer.
enum OrderResult {
    Best(Vec<usize>),
    /// It is enough, and time ran out in the search for better.
    Good(Vec<usize>),
    Nothing,
    Unknown,
}

/// What a node of each offer is worth, and the least that any order must be worth.
type LeastWorth = (Vec<f64>, f64);

struct OrderSearch<'h> {
    orders: Orders,
    most: &'h [usize],
    /// From the proof that an order falls short.
    least_worth: &'h dyn Fn(&[usize]) -> Option<LeastWorth>,
    deadline: Deadline,
}

impl OrderSearch<'_> {
    /// `judge` says whether an order is enough, unless time runs out.
    fn best(&mut self, judge: impl Fn(&[usize]) -> Option<bool>) -> OrderResult {
        let orders = &mut self.orders;
        let most = self.most;
        match judge(most) {
            Some(true) => {}
            Some(false) => return OrderResult::Nothing,
            None => return OrderResult::Unknown,
        }
        let mut enough = most.to_vec();
        for turn in 0.. {
            let Some(mut counts) = orders.best(self.deadline) else { break };
            tracing::info!("purchase: trying {counts:?} nodes of the offers");
            // A tenth more often fits, which gives a fair order to show if time runs out.
            let padded = izip!(&counts, most)
                .map(|(&count, &most)| most.min(count + count.div_ceil(10)))
                .collect_vec();
            if orders.score(&padded) < orders.score(&enough) && judge(&padded) == Some(true) {
                enough = padded;
            }
            match judge(&counts) {
                Some(true) => return OrderResult::Best(counts),
                Some(false) => {}
                None => break,
            }
            if (self.least_worth)(&counts)
                .is_some_and(|(worth, least)| orders.require(&worth, least, &counts))
            {
                continue;
            }
            // Starting with another offer each time spreads the cuts over the frontier.
            for offer in (0..most.len()).cycle().skip(turn % most.len()).take(most.len()) {
                counts[offer] = last_that(counts[offer], most[offer], |count| {
                    let mut grown = counts.clone();
                    grown[offer] = count;
                    let verdict = judge(&grown);
                    if verdict == Some(true) && orders.score(&grown) < orders.score(&enough) {
                        enough = grown;
                    }
                    verdict == Some(false)
                });
            }
            orders.rule_out_up_to(counts);
        }
        OrderResult::Good(enough)
    }
}
