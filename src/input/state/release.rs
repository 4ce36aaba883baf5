//! The release of Slurm, or the newest one that the files allow.

use super::entry::Entry;
use super::findings::{CONFIG, Findings};
use super::record::{Form, Place};
use crate::cluster::{GapStatus, Release, Topic};
use crate::input::InputError;

/// The last release whose slurmctld starts with each of these keys, or with that value of the key.
const LAST_TO_TAKE: [(&str, &str); 8] = [
    ("19.05.8", "FastSchedule=0 FastSchedule=2"),
    (
        "20.02.7",
        "AccountingStorageLoc AccountingStorageType=accounting_storage/filetxt ChosLoc Layouts \
         MsgAggregationParams SallocDefaultCommand SwitchType=switch/generic \
         TopologyPlugin=topology/node_rank",
    ),
    (
        "20.11.9",
        "AccountingStoreJobComment CacheGroups CheckpointType DefaultStorageHost \
         DefaultStorageLoc DefaultStoragePass DefaultStoragePort DefaultStorageType \
         DefaultStorageUser JobCheckpointDir MemLimitEnforce SchedulerPort SchedulerRootFilter \
         SchedulerType=sched/hold",
    ),
    ("22.05.11", "SlurmctldPlugstack"),
    ("23.02.8", "SelectType=select/cons_res TopologyPlugin=topology/hypercube"),
    ("23.11.11", "SchedulerAuth SelectType=select/cray_aries SwitchType=switch/cray_aries"),
    ("24.11.7", "FrontendName TopologyPlugin=topology/3d_torus"),
    ("25.05.8", "NodeFeaturesPlugins=node_features/knl_generic"),
];
/// Later ones refuse `select/linear` together with `topology/tree`.
const LAST_WITH_LINEAR_TREES: &str = "23.11.11";

/// A setting that later releases refuse.
#[derive(Clone)]
pub(super) struct RetiredSetting {
    last: Release,
    /// The setting and its place.
    what: String,
}

impl RetiredSetting {
    pub fn of(key: &str, value: &str, place: Place<'_>) -> Option<Self> {
        let is_it = |setting: &&str| {
            let (known, only) = setting.split_once('=').unwrap_or((setting, value));
            known.eq_ignore_ascii_case(key) && only.eq_ignore_ascii_case(value)
        };
        LAST_TO_TAKE.iter().find_map(|(last, settings)| {
            let setting = settings.split(' ').find(is_it)?;
            Some(Self { last: known(last), what: format!("{setting} ({place})") })
        })
    }
}

fn known(release: &str) -> Release {
    release.parse().expect("it is a release")
}

pub(super) fn read(
    config: &Entry<'_>,
    nodes: &[Entry<'_>],
    retired_settings: &[RetiredSetting],
    findings: &mut Findings,
) -> Result<Release, InputError> {
    if let Some(release) = config.optional("SLURM_VERSION", str::parse)? {
        return Ok(release);
    }
    let is_linear_tree = config.text("SelectType") == Some("select/linear")
        && config.text("TopologyPlugin") == Some("topology/tree");
    let linear_tree = RetiredSetting {
        last: known(LAST_WITH_LINEAR_TREES),
        what: "select/linear with topology/tree".into(),
    };
    let oldest = retired_settings
        .iter()
        .chain(is_linear_tree.then_some(&linear_tree))
        .min_by_key(|setting| setting.last);
    // The controller is never older than a slurmd.
    let on_nodes =
        nodes.iter().filter_map(|node| node.text("Version")?.parse::<Release>().ok()).max();
    let (release, basis) = match (on_nodes, oldest) {
        (Some(release), _) => (release, ", as on the nodes,".to_owned()),
        (None, Some(RetiredSetting { last, what })) => {
            (*last, format!(", the last that starts with {what},"))
        }
        (None, None) => (Release::NEWEST_VERIFIED, String::new()),
    };
    let command = if config.form() == Form::Scontrol { CONFIG } else { "scontrol --version" };
    let message = format!("the state lacks the release, so Slurm {release}{basis} is assumed");
    findings.note(Topic::Release, GapStatus::Assumed, message, Some(command));
    Ok(release)
}
