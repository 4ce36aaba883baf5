//! The pricing problem of column generation: the pattern of a class that earns most at the master's
//! dual prices. Its reduced cost is the class's dual price less that profit. It is a knapsack
//! problem, and is solved by branch and bound.

use itertools::Itertools;

use super::catalogue::ItemId;
use super::classes::{Class, Pattern, PatternList};
use super::node::capacity::Count;
use super::node::load::Load;
use super::node::loss::{gain_after_loss, lost_capacity};
use super::node::packing_cache::PackingCache;
use crate::request::Objective;
use crate::request::objective::PerObjective;
use crate::solver::NodeCost;

/// What a pattern earns and pays. Only an item of a total can have a negative price.
#[derive(Clone, Default)]
pub(super) struct Prices {
    /// What each item earns.
    pub items: Vec<f64>,
    /// What a unit of each objective costs.
    pub objectives: PerObjective<f64>,
    pub split: f64,
    pub rank: f64,
}

impl Prices {
    /// Prices at which nodes cost nothing, for the question whether anything fits.
    pub fn of_items(items: Vec<f64>) -> Self {
        Self { items, ..Self::default() }
    }

    pub fn profit(
        &self,
        class: &Class,
        items: impl Iterator<Item = ItemId>,
        cost: NodeCost,
    ) -> f64 {
        items.map(|item| self.items[item]).sum::<f64>() - self.charge(class, cost)
    }

    fn charge(&self, class: &Class, cost: NodeCost) -> f64 {
        let of_objective = |&objective: &Objective| {
            class.added_cost(objective, cost) as f64 * self.objectives[objective]
        };
        Objective::ALL.iter().map(of_objective).sum::<f64>()
            + cost.split as f64 * self.split
            + class.capacity.rank as f64 * self.rank
    }
}

pub(super) struct Priced {
    /// The best that was found, if it earns more than was to be beaten.
    pub pattern: Option<Pattern>,
    /// No pattern earns more.
    pub pricing_bound: f64,
    pub steps: usize,
    /// The steps ran out.
    pub cut_short: bool,
}

/// Looks for the pattern that earns most, if that is more than `to_beat`. `load` must be empty and
/// on a node of the class.
pub(super) fn price(
    class: &Class,
    load: &mut Load<'_>,
    prices: &Prices,
    to_beat: f64,
    max_steps: usize,
) -> Priced {
    match &class.pattern_list {
        Some(list) => best_in_list(class, list, prices, to_beat),
        None => best_by_search(class, load, prices, to_beat, max_steps),
    }
}

fn best_in_list(class: &Class, list: &PatternList, prices: &Prices, to_beat: f64) -> Priced {
    /// Valuing this many listed patterns takes as long as one step of a search.
    const PATTERNS_PER_STEP: usize = 16;
    let mut best = None;
    let mut pricing_bound = to_beat;
    let mut length = 0;
    for (cost, items) in list.iter() {
        let profit = prices.profit(class, items.iter().map(|&item| item as ItemId), cost);
        if profit > pricing_bound {
            best = Some((cost, items));
            pricing_bound = profit;
        }
        length += 1;
    }
    let pattern = best.map(PatternList::pattern);
    Priced { pattern, pricing_bound, steps: length / PATTERNS_PER_STEP, cut_short: false }
}

fn best_by_search(
    class: &Class,
    load: &mut Load<'_>,
    prices: &Prices,
    to_beat: f64,
    max_steps: usize,
) -> Priced {
    let catalogue = load.catalogue;
    // An item that earns nothing can still lower the cost of what the node has left.
    let has_priced_leftover = Objective::ALL.iter().any(|&objective| {
        objective.can_gain_from_a_request() && prices.objectives[objective] > 0.0
    });
    let is_worthwhile = |&item: &ItemId| prices.items[item] > 0.0 || has_priced_leftover;
    let worthwhile = class.items.iter().copied().filter(is_worthwhile);
    let [all_gpus, all_cores, _] = class
        .capacity
        .hardware
        .totals(&class.capacity.hardware.all)
        .map(|all| f64::from(all.max(1)));
    let density = |item: ItemId| {
        let [gpus, cores, _] = load.size(&catalogue.items[item]).map(f64::from);
        prices.items[item] / (gpus / all_gpus).max(cores / all_cores).max(f64::EPSILON)
    };
    let ranked = worthwhile.map(|item| (density(item), catalogue.items[item].symmetry_key, item));
    let items = ranked
        .sorted_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)))
        .map(|ranked| ranked.2);
    let items = items.collect_vec();
    let least_charge = prices.charge(class, NodeCost::default());
    let bound = ProfitBound::new(load, prices, &items);
    let root = bound.from(load, 0) - least_charge;
    let skipped = vec![false; catalogue.items.len()];
    let mut search = PricingSearch {
        class,
        packing_cache: &mut class
            .packing_cache
            .lock()
            .expect("no search of the class has panicked"),
        prices,
        items: &items,
        bound,
        least_charge,
        skipped,
        best: None,
        to_beat,
        undecided: to_beat,
        steps_left: max_steps,
    };
    search.extend(load, 0, 0.0, true);
    let cut_short = search.steps_left == 0;
    let pricing_bound = search.to_beat.max(if cut_short { root } else { search.undecided });
    Priced {
        pattern: search.best,
        pricing_bound,
        steps: max_steps - search.steps_left + items.len(),
        cut_short,
    }
}

struct PricingSearch<'s> {
    class: &'s Class,
    packing_cache: &'s mut PackingCache,
    prices: &'s Prices,
    /// Densest first, and so of equivalent items the dearest first.
    items: &'s [ItemId],
    bound: ProfitBound,
    least_charge: f64,
    /// For each set of equivalent items, whether one was passed over, after which a cheaper one is
    /// no use.
    skipped: Vec<bool>,
    best: Option<Pattern>,
    to_beat: f64,
    steps_left: usize,
    /// The most that a pattern would earn of which it is not known whether it fits.
    undecided: f64,
}

/// Less than this is rounding.
const NO_GAIN: f64 = 1e-9;

impl PricingSearch<'_> {
    /// Tries the items from `first` on beside those of the load. Packing is most of the cost, so a
    /// pattern is packed only if it could be the best, or once a larger one has failed. Returns
    /// false if the load itself then turns out not to fit.
    fn extend(
        &mut self,
        load: &mut Load<'_>,
        first: usize,
        earned: f64,
        mut is_known_to_fit: bool,
    ) -> bool {
        let mut passed = Vec::new();
        let mut fits = true;
        for (position, &item) in self.items.iter().enumerate().skip(first) {
            let symmetry_key = load.catalogue.items[item].symmetry_key;
            if self.skipped[symmetry_key] || !load.push(item) {
                continue;
            }
            self.steps_left = self.steps_left.saturating_sub(1);
            let with = earned + self.prices.items[item];
            let has_failed = self.is_promising(load, position + 1, with) && {
                let is_packed = self.could_be_best(load, with);
                (is_packed && !self.pack(load, with))
                    || !self.extend(load, position + 1, with, is_packed)
            };
            load.pop();
            if has_failed && !is_known_to_fit {
                fits = self.pack(load, earned);
                is_known_to_fit = true;
            }
            if !fits || self.steps_left == 0 || !self.is_promising(load, position + 1, earned) {
                break;
            }
            // On a node with two types, the one passed over can have been kept out by its own
            // demand's other item.
            // So can one size of a total by another.
            let demand = load.catalogue.demand(item);
            let is_typed = demand.shape.gpus.as_ref().is_none_or(|gpus| gpus.kind.is_some());
            if (self.bound.one_type || is_typed) && !demand.is_total() && !demand.has_levels() {
                self.skipped[symmetry_key] = true;
                passed.push(symmetry_key);
            }
        }
        passed.into_iter().for_each(|symmetry_key| self.skipped[symmetry_key] = false);
        fits
    }

    /// Keeps the load's pattern if it is the best so far. Returns whether it may fit.
    fn pack(&mut self, load: &mut Load<'_>, earned: f64) -> bool {
        let (packed, steps) = self.packing_cache.pack(load);
        self.steps_left = self.steps_left.saturating_sub(steps);
        let Some(packed) = packed else { return false };
        let profit = earned - self.prices.charge(self.class, packed.cost);
        if !packed.decided {
            self.undecided = self.undecided.max(profit);
        } else if profit > self.to_beat + NO_GAIN {
            let items = load.items.iter().copied().sorted().collect();
            self.best = Some(Pattern { items, cost: packed.cost });
            self.to_beat = profit;
        }
        true
    }

    fn could_be_best(&self, load: &Load<'_>, earned: f64) -> bool {
        let loss = lost_capacity(load.catalogue, load.capacity, &load.items) as f64;
        earned - self.least_charge - self.bound.price_of_loss * loss > self.to_beat + NO_GAIN
    }

    fn is_promising(&self, load: &Load<'_>, next: usize, earned: f64) -> bool {
        earned + self.bound.from(load, next) - self.least_charge > self.to_beat + NO_GAIN
    }
}

/// The most that the items from some position on can add.
struct ProfitBound {
    /// Each shares out all the items among limits that they count against.
    partitions: Vec<Vec<Knapsack>>,
    one_type: bool,
    price_of_loss: f64,
}

/// Items that share a limit.
struct Knapsack {
    limit: usize,
    budget: Option<usize>,
    /// Their positions, in order.
    members: Vec<usize>,
    width: usize,
    /// From each member on: the most for each number of GPUs.
    by_gpus: Vec<f64>,
    /// From each member on: the most for a core and for a megabyte.
    rates: Vec<[f64; 2]>,
}

impl ProfitBound {
    fn new(load: &Load<'_>, prices: &Prices, items: &[ItemId]) -> Self {
        let limit_table = &load.capacity.limit_table;
        let windows = items.iter().map(|&item| load.catalogue.items[item].window);
        let own = windows.clone().map(|window| limit_table.own_limits[window][0]).collect_vec();
        let widest = windows
            .map(|window| limit_table.limits_of[window][limit_table.limits_of[window].len() - 1])
            .collect_vec();
        let partition = |limits: &Vec<usize>| {
            let members = |limit: usize| limits.iter().positions(|&other| other == limit).collect();
            let distinct = limits.iter().copied().sorted_unstable().dedup();
            distinct
                .map(|limit| Knapsack::new(load, prices, items, limit, members(limit)))
                .collect()
        };
        let one_type =
            load.capacity.hardware.gpu_groups.iter().map(|gpu_group| gpu_group.kind).all_equal();
        let partitions = [own, widest].iter().dedup().map(partition).collect();
        Self { partitions, one_type, price_of_loss: prices.objectives[Objective::LostCapacity] }
    }

    fn from(&self, load: &Load<'_>, position: usize) -> f64 {
        gain_after_loss(load.catalogue, load.capacity, &load.items, self.price_of_loss, |gpus| {
            let sum = |parts: &Vec<Knapsack>| {
                parts.iter().map(|part| part.from(load, position, gpus)).sum()
            };
            self.partitions.iter().map(sum).fold(f64::INFINITY, f64::min)
        })
    }
}

impl Knapsack {
    fn new(
        load: &Load<'_>,
        prices: &Prices,
        items: &[ItemId],
        limit: usize,
        members: Vec<usize>,
    ) -> Self {
        let budgets = |&member: &usize| {
            &load.capacity.limit_table.budgets_of[load.catalogue.items[items[member]].window]
        };
        let is_shared = |budget: &usize| {
            members.iter().all(|member| budgets(member).binary_search(budget).is_ok())
        };
        let budget = budgets(&members[0]).iter().copied().find(is_shared);
        let width = load.left[limit][0].max(0) as usize + 1;
        let mut by_gpus = vec![0.0_f64; (members.len() + 1) * width];
        let mut rates = vec![[0.0_f64; 2]; members.len() + 1];
        for (row, item) in members.iter().map(|&member| items[member]).enumerate().rev() {
            let price = prices.items[item];
            let item = &load.catalogue.items[item];
            let [gpus, cores, _] = load.size(item);
            let (here, later) = by_gpus[row * width..].split_at_mut(width);
            for (left, most) in here.iter_mut().enumerate() {
                *most = left
                    .checked_sub(gpus as usize)
                    .map_or(0.0, |rest| later[rest] + price)
                    .max(later[left]);
            }
            let sizes = [f64::from(cores), item.memory.unwrap_or_default().0 as f64];
            rates[row] = [0, 1].map(|part| rates[row + 1][part].max(price / sizes[part]));
        }
        Self { limit, budget, members, width, by_gpus, rates }
    }

    fn from(&self, load: &Load<'_>, position: usize, most_gpus: usize) -> f64 {
        let row = self.members.partition_point(|&member| member < position);
        let [gpus, cores, _] = load.left[self.limit].map(|left: Count| left.max(0));
        let memory = self.budget.map_or(f64::INFINITY, |budget| load.memory_left[budget].0 as f64);
        // An item of no size has an infinite rate, and `min` passes over the NaN that this can
        // give.
        let [per_core, per_megabyte] = self.rates[row];
        self.by_gpus[row * self.width + most_gpus.min(gpus as usize)]
            .min(per_core * f64::from(cores))
            .min(per_megabyte * memory)
    }
}
