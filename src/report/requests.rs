//! A batch as a request file again. Defaults are left out.

use itertools::Itertools;
use serde_yaml::Mapping;

use crate::cluster::Cluster;
use crate::input::{written_keys, written_maintenance};
use crate::request::{Batch, Objective};

pub(crate) fn yaml(cluster: &Cluster, batch: &Batch) -> String {
    let mut file = Mapping::new();
    let set = batch
        .requests
        .iter()
        .map(|request| request.label.set.as_deref())
        .all_equal_value()
        .ok()
        .flatten();
    file.extend(set.map(|set| ("set".into(), set.into())));
    if batch.objectives != Objective::DEFAULT {
        file.insert(
            "objective".into(),
            serde_yaml::to_value(&batch.objectives).expect("objectives are words"),
        );
    }
    let (mut reservations, mut maintenance) = (Mapping::new(), Mapping::new());
    for request in &batch.requests {
        let name = request.name.as_str().into();
        match written_maintenance(cluster, request) {
            Some(keys) => maintenance.insert(name, keys.into()),
            None => reservations.insert(name, written_keys(cluster, request).into()),
        };
    }
    if maintenance.is_empty() || !reservations.is_empty() {
        file.insert("reservations".into(), reservations.into());
    }
    if !maintenance.is_empty() {
        file.insert("maintenance".into(), maintenance.into());
    }
    serde_yaml::to_string(&file).expect("a mapping of plain values is YAML")
}

/// A file with a heading. `skipped` has the name of each reservation that no request describes, and
/// why.
pub(crate) fn exported(
    cluster: &Cluster,
    heading: &str,
    batch: &Batch,
    skipped: &[(String, String)],
) -> String {
    let heading = format!("{heading} from the cluster {} at {}.", cluster.name, cluster.now());
    let skipped = skipped.iter().map(|(name, why)| format!("# {name} is left out: {why}."));
    // A name from the state must not be able to end its comment.
    let on_one_line = |text: String| {
        text.replace(|one: char| one.is_control() || (one.is_whitespace() && one != ' '), "?")
    };
    [heading].into_iter().chain(skipped).map(|line| on_one_line(line) + "\n").join("")
        + &yaml(cluster, batch)
}
