//! gres.conf with a line for each GPU, and with `Cores=` where Slurm would otherwise only count
//! them.

use itertools::Itertools;

use crate::cluster::{Cluster, IdSet, NodeId, hostlist};

pub(super) struct Rewritten {
    pub lines: Vec<String>,
    /// All that the changed lines describe.
    pub nodes: IdSet<NodeId>,
    /// Some lines had only a count, and were given the device files that NVIDIA's driver makes.
    pub guesses_files: bool,
}

/// One statement, word by word.
struct Statement<'a>(Vec<&'a str>);

impl Statement<'_> {
    fn value(&self, key: &str) -> Option<&str> {
        self.0
            .iter()
            .filter_map(|word| word.split_once('='))
            .find(|(own, _)| own.eq_ignore_ascii_case(key))
            .map(|(_, value)| value)
    }

    fn is_for_gpus(&self) -> bool {
        self.value("Name").is_some_and(|name| name.eq_ignore_ascii_case("gpu"))
    }

    /// Those of its nodes that have GPUs.
    fn nodes(&self, cluster: &Cluster) -> IdSet<NodeId> {
        let named: IdSet<NodeId> = match self.value("NodeName") {
            Some(list) => hostlist::expand(list)
                .unwrap_or_default()
                .iter()
                .filter_map(|name| cluster.nodes.find(name))
                .collect(),
            None => cluster.nodes.ids().collect(),
        };
        named.filter(|node| !cluster.nodes[node].gpus.is_empty())
    }

    /// A line without `File=` gets the usual files, if it is the only one of each of its nodes.
    fn files(&self, cluster: &Cluster) -> Option<Vec<String>> {
        if let Some(list) = self.value("File") {
            return hostlist::expand(list.trim_matches('"')).ok();
        }
        let count: usize = self.value("Count")?.parse().ok()?;
        let is_only_line =
            self.nodes(cluster).iter().all(|node| cluster.nodes[node].gpus.len() == count);
        is_only_line.then(|| (0..count).map(|index| format!("/dev/nvidia{index}")).collect())
    }

    /// `None` if its device files cannot be told, or its nodes need different `Cores=` or `Type=`.
    fn for_each_device(&self, cluster: &Cluster) -> Option<Vec<String>> {
        let nodes = self.nodes(cluster);
        let files = self.files(cluster)?;
        let mut kinds = nodes.iter().flat_map(|node| cluster.nodes[node].gpu_types());
        // slurmd matches devices with slurm.conf by their type.
        let kind = match self.value("Type").or(self.value("File")) {
            Some(_) => None,
            None => kinds.all_equal_value().ok()?.0.as_ref().map(|kind| format!("Type={kind}")),
        };
        let mut core_counts = nodes.iter().map(|node| cluster.nodes[node].core_count());
        let needs_cores = nodes.iter().any(|node| cluster.nodes[node].wiring.count_only);
        let cores = if needs_cores { Some(core_counts.all_equal_value().ok()?) } else { None };
        let line = |file: &String| {
            let is_replaced = |word: &str| {
                ["count=", "file="].iter().any(|key| word.to_lowercase().starts_with(key))
            };
            let kept =
                self.0.iter().filter(|word| !is_replaced(word)).map(|word| (*word).to_owned());
            let cores = cores.map(|count| format!("Cores=0-{}", count - 1));
            kept.chain(kind.clone()).chain([format!("File={file}")]).chain(cores).join(" ")
        };
        Some(files.iter().map(line).collect())
    }
}

fn statements(cluster: &Cluster) -> impl Iterator<Item = Statement<'_>> {
    let all =
        cluster.settings.gres_conf.iter().map(|line| Statement(line.split_whitespace().collect()));
    all.filter(|statement| !statement.0.is_empty())
}

/// The nodes whose GPUs have a count and no device files.
pub(super) fn without_files(cluster: &Cluster) -> IdSet<NodeId> {
    let counting =
        statements(cluster).filter(|one| one.is_for_gpus() && one.value("File").is_none());
    counting.flat_map(|one| one.nodes(cluster).iter().collect_vec()).collect()
}

/// Every statement that begins like one for the GPUs of these nodes, since together they replace
/// those. `None` if there is nothing to change, or the lines cannot be worked out.
pub(super) fn rewrite(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Option<Rewritten> {
    let statements = statements(cluster).collect_vec();
    // A node is mended only if all of its lines are, and those can describe further nodes.
    let mut affected = nodes.clone();
    let concerns = |statement: &Statement<'_>, nodes: &IdSet<NodeId>| {
        statement.is_for_gpus() && statement.nodes(cluster).meets(nodes)
    };
    loop {
        let before = affected.clone();
        statements
            .iter()
            .filter(|one| concerns(one, &before))
            .for_each(|one| affected.add(&one.nodes(cluster)));
        if affected == before {
            break;
        }
    }
    let keys =
        statements.iter().filter(|one| concerns(one, &affected)).map(|one| one.0[0]).collect_vec();
    let mut lines = Vec::new();
    for statement in statements.iter().filter(|one| keys.contains(&one.0[0])) {
        if concerns(statement, &affected) {
            lines.extend(statement.for_each_device(cluster)?);
        } else {
            lines.push(statement.0.join(" "));
        }
    }
    let guesses_files =
        statements.iter().any(|one| concerns(one, &affected) && one.value("File").is_none());
    (!lines.is_empty()).then_some(Rewritten { lines, nodes: affected, guesses_files })
}
