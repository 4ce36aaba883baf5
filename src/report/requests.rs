//! A batch as a request file again. Defaults are left out.

use itertools::Itertools;
use serde_yaml::{Mapping, Value};

use crate::cluster::{Cluster, Time};
use crate::request::{Affinity, Batch, Length, Objective, Request, Start};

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
        .map(|request| (request.name.as_str().into(), keys(cluster, request).into()));
    file.insert("reservations".into(), Mapping::from_iter(requests).into());
    serde_yaml::to_string(&file).expect("a mapping of plain values is YAML")
}

/// `skipped` has the name of each reservation that no request describes, and why.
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

/// With its offset, so that it means the same in any zone.
pub(crate) fn time(cluster: &Cluster, time: Time) -> String {
    cluster.clock.local(time).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

pub(crate) fn keys(cluster: &Cluster, request: &Request) -> Mapping {
    let shape = &request.shape;
    let mut keys = Mapping::new();
    let mut put =
        |key: &str, value: Option<Value>| keys.extend(value.map(|value| (key.into(), value)));
    let list = |items: &[String]| (!items.is_empty()).then(|| items.to_vec().into());
    let time = |moment: Time| time(cluster, moment);
    for (key, names) in request.access.lists() {
        put(key, list(names));
    }
    put("whole_node", shape.whole_node.then_some(true.into()));
    put(
        "gpus",
        shape.gpus.as_ref().map(|gpus| {
            if gpus.kind.is_some() { gpus.to_string().into() } else { gpus.count.into() }
        }),
    );
    put("cores", (shape.cores > 0).then(|| shape.cores.into()));
    put("memory", shape.memory.map(|memory| memory.to_string().into()));
    put("affinity", (shape.affinity != Affinity::default()).then(|| shape.affinity.name().into()));
    put("nodes", request.nodes.as_ref().map(|nodes| cluster.nodes.hostlist(nodes.iter()).into()));
    put("node_count", request.node_count.map(Value::from));
    put("partition", request.partition.clone().map(Value::from));
    put("features", list(&request.features));
    put(
        "exclude",
        (!request.exclude.is_empty())
            .then(|| cluster.nodes.hostlist(request.exclude.iter()).into()),
    );
    put("apart_from", list(&request.apart_from));
    match request.start {
        Start::Now => {}
        Start::Earliest => put("start", Some("earliest".into())),
        Start::After(delay) => put("start", Some(format!("now+{delay}").into())),
        Start::At(start) => put("start", Some(time(start).into())),
    }
    match request.length {
        Length::Permanent => {}
        Length::For(length) => put("duration", Some(length.to_string().into())),
        Length::Until(end) => put("end", Some(time(end).into())),
    }
    put("recur", request.recurrence.map(|recurrence| recurrence.name().into()));
    put("flags", list(&request.flags.iter().map(|flag| flag.name().to_lowercase()).collect_vec()));
    put("optional", request.optional.map(|_| true.into()));
    put("priority", request.optional.filter(|&priority| priority != 0).map(Value::from));
    put("comment", request.label.remark.clone().map(Value::from));
    keys
}
