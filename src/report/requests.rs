//! A batch as a request file again. Defaults are left out.

use itertools::Itertools;
use serde_yaml::Mapping;

use crate::cluster::Cluster;
use crate::input::written_keys;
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
    let requests = batch
        .requests
        .iter()
        .map(|request| (request.name.as_str().into(), written_keys(cluster, request).into()));
    file.insert("reservations".into(), Mapping::from_iter(requests).into());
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
