//! Random purchases from four offers, against trying every cheaper order.

use fastrand::Rng;
use itertools::{Itertools, izip};

use super::{number, whatif};
use crate::support::{pick, plan, setting};
use crate::transcript::requests;

const OLD_NODE: &str =
    "slurm: 26.05.5\nnodes:\n  c1: {sockets: 2, cores_per_socket: 8, memory: 64G}\n";

struct Case {
    /// The keys of each offer's model, and its price.
    offers: Vec<(String, usize)>,
    batch: String,
    placements: usize,
}

impl Case {
    fn random(rng: &mut Rng) -> Self {
        let offer = |_| {
            let cores = pick(rng, &[16, 24, 32, 48]);
            let gpus = pick(rng, &[2, 4, 6, 8]);
            let keys = format!("sockets: 2, cores_per_socket: {cores}, memory: 1000G");
            (format!("{{{keys}, gpus: 'h200:{gpus}'}}"), rng.usize(50_000..100_000))
        };
        let offers = (0..4).map(offer).collect();
        let counts = [(); 3].map(|()| rng.usize(1..=4));
        let keys = counts.map(|count| {
            let cores = pick(rng, &[4, 8, 16, 24]);
            format!("gpus: {}, cores: {cores}, node_count: {count}", rng.usize(1..=4))
        });
        let batch =
            requests(&izip!(["r0", "r1", "r2"], keys.iter().map(String::as_str)).collect_vec());
        Self { offers, batch, placements: counts.iter().sum() }
    }

    fn study(&self) -> String {
        let numbered = || self.offers.iter().enumerate();
        let models = numbered().map(|(n, (keys, _))| format!("m{n}: {keys}")).join(", ");
        let offers =
            numbered().map(|(n, (_, price))| format!("o{n}: {{model: m{n}, price: {price}}}"));
        let offers = offers.format(", ");
        format!("{}headroom: 0\nmodels: {{{models}}}\nbuy: {{offers: {{{offers}}}}}\n", self.batch)
    }

    fn cost(&self, order: &[usize]) -> usize {
        izip!(&self.offers, order).map(|((_, price), count)| price * count).sum()
    }

    /// The exit status of `plan` on a cluster file that has these nodes, with no study involved.
    fn status(&self, order: &[usize]) -> i32 {
        let bought = izip!(0.., &self.offers, order).filter(|(.., count)| **count > 0);
        let nodes = bought.map(|(n, (keys, _), count)| format!("  o{n}n[1-{count}]: {keys}\n"));
        let state = format!("{OLD_NODE}{}", nodes.format(""));
        plan(&state, &self.batch, &["--no-repairs"]).status
    }

    /// The orders below this cost to which no node can be added. Every other cheaper order is a part
    /// of one of them.
    fn cheaper_orders(&self, cost: usize) -> Vec<Vec<usize>> {
        let cheapest = self.offers.iter().map(|(_, price)| *price).min().unwrap();
        let counts = self.offers.iter().map(|(_, price)| 0..=cost / price);
        let all = counts.multi_cartesian_product();
        all.filter(|order| (cost.saturating_sub(cheapest)..cost).contains(&self.cost(order)))
            .collect()
    }
}

/// `SCARVE_CASES=400` is the long run.
#[test]
fn each_purchase_is_proved_and_no_cheaper_order_is_enough() {
    let mut bought = 0;
    let mut tried = 0;
    let mut unproved = Vec::new();
    for seed in 0..setting("SCARVE_CASES", 8) {
        let case = Case::random(&mut Rng::with_seed(seed));
        let buy = &whatif(OLD_NODE, &case.study())["buy"];
        if buy["status"] == "infeasible" {
            assert_eq!(case.status(&[case.placements; 4]), 1, "seed {seed}: {buy}");
            continue;
        }
        let order = (0..4).map(|offer| number(&buy["order"][offer]["count"])).collect_vec();
        assert_eq!(buy["cost"], case.cost(&order) as f64, "seed {seed}");
        assert_eq!(case.status(&order), 0, "seed {seed}: {buy}");
        let cheaper = case.cheaper_orders(case.cost(&order));
        let statuses = cheaper.iter().map(|order| case.status(order)).collect_vec();
        assert!(!statuses.contains(&0), "seed {seed}: one of {cheaper:?} is enough, beside {buy}");
        tried += statuses.len();
        if buy["optimal"] != true {
            // Only a cheaper order of which `plan` itself cannot tell leaves the proof open.
            assert!(statuses.contains(&3), "seed {seed} is not proved: {buy}");
            unproved.push(seed);
        }
        bought += 1;
    }
    println!("{bought} purchases, and none of {tried} cheaper orders is enough");
    println!("not proved: {unproved:?}");
    assert!(100 * unproved.len() <= bought, "these seeds are not proved: {unproved:?}");
    assert!(bought > 0);
}

#[test]
fn a_gap_that_is_only_rounding_does_not_end_the_search() {
    let model = |cores, gpus| {
        format!("{{sockets: 2, cores_per_socket: {cores}, memory: 1000G, gpus: 'h200:{gpus}'}}")
    };
    let offers = vec![
        (model(16, 2), 90_652),
        (model(24, 6), 86_981),
        (model(48, 2), 51_653),
        (model(32, 4), 86_493),
    ];
    let batch = requests(&[
        ("r0", "gpus: 3, cores: 16, node_count: 3"),
        ("r1", "gpus: 1, cores: 4, node_count: 4"),
        ("r2", "gpus: 4, cores: 8, node_count: 1"),
    ]);
    let buy = &whatif(OLD_NODE, &Case { offers, batch, placements: 8 }.study())["buy"];
    assert_eq!(buy["cost"], 346_460.0);
    assert_eq!(buy["optimal"], true);
}
