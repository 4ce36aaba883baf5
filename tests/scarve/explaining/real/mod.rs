//! Explanations against real controllers.

mod commands;
mod complaint;
mod jobs;
mod reservations;
mod situations;

use std::path::Path;

use fastrand::Rng;

use crate::real_slurm::random::Site;
use crate::support::setting;

const SETTINGS: [&str; 4] = [
    "SelectTypeParameters=CR_Socket_Memory\nAllowSpecResourcesUsage=YES\n",
    "DefMemPerGPU=40000\n",
    "DefMemPerNode=100000\n",
    "DefMemPerCPU=2000\n",
];
/// 22.05 lacks the first.
const POLICIES: [&str; 7] = [
    "DefMemPerCPU=2000 MaxCPUsPerSocket=16",
    "DefMemPerCPU=2000 DefCpuPerGPU=8",
    "DefMemPerCPU=8000",
    "DefMemPerNode=200000",
    "DefMemPerCPU=2000 MaxCPUsPerNode=40",
    "DefMemPerCPU=2000 OverSubscribe=EXCLUSIVE",
    "DefMemPerCPU=2000 OverSubscribe=YES",
];

/// Idle clusters with their seeds and generators, one after the other.
fn sites(release: &'static str, default_count: u64) -> impl Iterator<Item = (u64, Rng, Site)> {
    let first = setting("SCARVE_SEED", 0);
    (first..first + setting("SCARVE_CLUSTERS", default_count)).map(move |seed| {
        let mut rng = Rng::with_seed(seed * 1000 + release[..2].parse::<u64>().unwrap());
        let site =
            Site::idle(&mut rng, release, &SETTINGS, &POLICIES[usize::from(release == "22.05")..]);
        (seed, rng, site)
    })
}

/// Saves the state of a case that went wrong, and returns where.
fn keep(name: &str, state: &str) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.txt"));
    std::fs::write(&path, state).unwrap();
    path.display().to_string()
}
