//! gres.conf with a line for each GPU, and with `Cores=` where Slurm would otherwise only count them.

use itertools::Itertools;

use crate::cluster::{Cluster, IdSet, NodeId, hostlist};

pub(super) struct Rewritten {
    pub lines: Vec<String>,
    /// All that the changed lines describe.
    pub nodes: IdSet<NodeId>,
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
            Some(list) => {
                hostlist::expand(list).unwrap_or_default().iter().filter_map(|name| cluster.nodes.find(name)).collect()
            }
            None => cluster.nodes.ids().collect(),
        };
        named.filter(|node| !cluster.nodes[node].gpus.is_empty())
    }

    /// `None` if it names no device files, or its nodes need different `Cores=`.
    fn for_each_device(&self, cluster: &Cluster) -> Option<Vec<String>> {
        let nodes = self.nodes(cluster);
        let files = hostlist::expand(self.value("File")?.trim_matches('"')).ok()?;
        let cores = match nodes.iter().any(|node| cluster.nodes[node].wiring.count_only) {
            true => Some(nodes.iter().map(|node| cluster.nodes[node].core_count()).all_equal_value().ok()?),
            false => None,
        };
        let line = |file: &String| {
            let words = self.0.iter().filter_map(|&word| match word.split('=').next()?.to_lowercase().as_str() {
                "count" => None,
                "file" => Some(format!("File={file}")),
                _ => Some(word.to_owned()),
            });
            words.chain(cores.map(|count| format!("Cores=0-{}", count - 1))).join(" ")
        };
        Some(files.iter().map(line).collect())
    }
}

/// Every statement that begins like one for the GPUs of these nodes, since together they replace those. `None` if
/// there is nothing to change, or the lines cannot be worked out.
pub(super) fn rewrite(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Option<Rewritten> {
    let statements = cluster.settings.gres_conf.iter().map(|line| Statement(line.split_whitespace().collect()));
    let statements = statements.filter(|statement| !statement.0.is_empty()).collect_vec();
    // A node is mended only if all of its lines are, and those can describe further nodes.
    let mut affected = nodes.clone();
    let concerns = |statement: &Statement<'_>, nodes: &IdSet<NodeId>| {
        statement.is_for_gpus() && statement.nodes(cluster).meets(nodes)
    };
    loop {
        let before = affected.clone();
        statements.iter().filter(|one| concerns(one, &before)).for_each(|one| affected.add(&one.nodes(cluster)));
        if affected == before {
            break;
        }
    }
    let keys = statements.iter().filter(|one| concerns(one, &affected)).map(|one| one.0[0]).collect_vec();
    let mut lines = Vec::new();
    for statement in statements.iter().filter(|one| keys.contains(&one.0[0])) {
        match concerns(statement, &affected) {
            true => lines.extend(statement.for_each_device(cluster)?),
            false => lines.push(statement.0.join(" ")),
        }
    }
    (!lines.is_empty()).then_some(Rewritten { lines, nodes: affected })
}
