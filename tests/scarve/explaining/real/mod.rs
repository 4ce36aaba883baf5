//! Explanations against real controllers.

mod commands;
mod complaint;
mod directed;
mod exceptions;
mod jobs;
mod reservations;
mod situations;

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;

use crate::real_slurm::lab::newest_release;
use crate::real_slurm::random::Site;
use crate::support::setting;

/// Further choices for slurm.conf, beside those that every random cluster has.
const SETTINGS: [&str; 4] = [
    "SelectTypeParameters=CR_Socket_Memory\nAllowSpecResourcesUsage=YES\n",
    "DefMemPerGPU=40000\n",
    "DefMemPerNode=100000\n",
    "DefMemPerCPU=2000\n",
];
/// Further choices for the default partition. 22.05 lacks the first.
const POLICIES: [&str; 7] = [
    "DefMemPerCPU=2000 MaxCPUsPerSocket=16",
    "DefMemPerCPU=2000 DefCpuPerGPU=8",
    "DefMemPerCPU=8000",
    "DefMemPerNode=200000",
    "DefMemPerCPU=2000 MaxCPUsPerNode=40",
    "DefMemPerCPU=2000 OverSubscribe=EXCLUSIVE",
    "DefMemPerCPU=2000 OverSubscribe=YES",
];

struct SeededSite {
    seed: u64,
    /// The generator that drew the site, which goes on to draw its commands.
    rng: Rng,
    site: Site,
}

/// Boots idle clusters, one after the other.
fn sites(release: &'static str, default_count: u64) -> impl Iterator<Item = SeededSite> {
    let default_count = if release == newest_release() { 2 * default_count } else { default_count };
    let first = setting("SCARVE_SEED", 0);
    (first..first + setting("SCARVE_CLUSTERS", default_count)).map(move |seed| {
        let mut rng = Rng::with_seed(seed * 1000 + release[..2].parse::<u64>().unwrap());
        let site =
            Site::idle(&mut rng, release, &SETTINGS, &POLICIES[usize::from(release == "22.05")..]);
        SeededSite { seed, rng, site }
    })
}

/// The outcomes of one release's random cases. Any fault fails the test, once all cases have run.
#[derive(Default)]
struct Outcomes {
    counts: BTreeMap<String, usize>,
    faults: Vec<String>,
}

impl Outcomes {
    fn count(&mut self, outcome: impl Into<String>) {
        *self.counts.entry(outcome.into()).or_default() += 1;
    }

    /// Notes a fault, and saves its state under `name` so that it can be explained again.
    fn fail(&mut self, name: &str, state: &str, details: &str) {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.txt"));
        std::fs::write(&path, state).unwrap();
        self.faults.push(format!("{}: {details}", path.display()));
    }

    /// Requires that there was no fault, and that each of the `expected` outcomes came up.
    fn assert_sound(&self, release: &str, expected: &[&str]) {
        println!("Slurm {release}: {:#?}", self.counts);
        assert!(self.faults.is_empty(), "Slurm {release}:\n{}", self.faults.join("\n"));
        for &outcome in expected {
            assert!(self.counts.contains_key(outcome), "Slurm {release} never had: {outcome}");
        }
    }
}
