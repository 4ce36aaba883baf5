//! Studies for a spreadsheet: one header, and one line for each answer.

use itertools::{Itertools, izip};

use super::capacity::binds;
use super::questions::{fate_in_words, purchase_sentence};
use super::whatif::{remark, verdict};
use crate::cluster::Cluster;
use crate::report::printable;
use crate::study::{Bought, Capacity, Findings, Leftover, LossOutcome, Moment};

/// The cells of one line, each under its column's name.
type Line = Vec<(&'static str, String)>;

fn table(columns: &[&str], lines: Vec<Line>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let cells = |line: Line| {
        let cell = |column: &&str| {
            line.iter().find(|(name, _)| name == column).map(|(_, text)| inert(text))
        };
        columns.iter().map(|column| cell(column).unwrap_or_default()).collect_vec()
    };
    for record in [columns.iter().map(|&name| name.to_owned()).collect()]
        .into_iter()
        .chain(lines.into_iter().map(cells))
    {
        writer.write_record(record).expect("every line has every column");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory can be written")).into_owned()
}

/// A spreadsheet runs a cell that starts like a formula, even a quoted one. Where `;` separates
/// cells, as in much of Europe, the text after one starts a cell too.
fn inert(text: &str) -> String {
    let defused =
        |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
            true => format!("'{part}"),
            false => part.to_owned(),
        };
    printable(text).replace('\n', " ").split(';').map(defused).join(";")
}

fn leftover(left: Leftover) -> Line {
    let counts = [
        ("stranded_gpus", left.stranded_gpus),
        ("free_gpus", left.free_gpus),
        ("free_cores", left.free_cores),
        ("whole_nodes", left.whole_nodes),
    ];
    counts.map(|(column, count)| (column, count.to_string())).to_vec()
}

pub(crate) fn capacity(cluster: &Cluster, capacity: &Capacity) -> String {
    let mut lines = Vec::new();
    for view in &capacity.views {
        let (name, from) = match view.moment {
            Moment::Today => ("today", cluster.now()),
            Moment::From(date) => ("by", date),
            Moment::Empty => ("empty", cluster.now()),
        };
        lines.extend(view.counts().map(|count| {
            let own = vec![
                ("view", name.into()),
                ("request", count.requests.join(" & ")),
                ("from", from.to_string()),
                ("copies", count.copies.to_string()),
                ("upper_bound", count.upper_bound.to_string()),
                ("binds", binds(cluster, count)),
            ];
            [own, leftover(count.left)].concat()
        }));
    }
    for (growth, step) in capacity
        .growth
        .iter()
        .flat_map(|growth| growth.steps.iter().map(move |step| (growth, step)))
    {
        lines.push(vec![
            ("view", "largest".into()),
            ("request", growth.request.clone()),
            ("from", step.from.to_string()),
            ("node_count", step.node_count.to_string()),
            ("gpus", step.shape.gpu_count().to_string()),
            ("cores", step.shape.cores.to_string()),
            ("memory_mb", step.shape.memory.map(|memory| memory.0).iter().join("")),
        ]);
    }
    let columns = "view request from copies upper_bound binds stranded_gpus free_gpus free_cores \
                   whole_nodes node_count gpus cores memory_mb";
    table(&columns.split(' ').collect_vec(), lines)
}

pub(crate) fn whatif(findings: &Findings<'_>) -> String {
    let mut lines = Vec::new();
    for row in &findings.rows {
        let mut line = vec![
            ("kind", "scenario".into()),
            ("name", row.scenario.name.clone()),
            ("fits", verdict(row).into()),
        ];
        for ((key, value), columns) in
            izip!(&row.scenario.values, [["key1", "value1"], ["key2", "value2"]])
        {
            line.extend([(columns[0], key.clone()), (columns[1], value.clone())]);
        }
        if let Some(headroom) = row.headroom {
            line.extend([
                ("headroom", headroom.copies.to_string()),
                ("headroom_exact", headroom.exact.to_string()),
            ]);
        }
        line.extend(
            row.left
                .into_iter()
                .flat_map(leftover)
                .chain(remark(row).map(|words| ("remark", words))),
        );
        lines.push(line);
    }
    if let Some((shopping, purchase)) =
        findings.study.purchase.as_ref().zip(findings.purchase.as_ref())
    {
        let common = |fits: &str| {
            vec![
                ("kind", "buy".into()),
                ("fits", fits.into()),
                ("remark", purchase_sentence(findings)),
            ]
        };
        match &purchase.bought {
            Bought::Enough { counts, .. } => {
                lines.extend(izip!(&shopping.offers, counts).map(|(offer, &count)| {
                    let cost = offer.price.map(|price| price.times(count).amount()).iter().join("");
                    [
                        common("yes"),
                        vec![
                            ("name", offer.name.clone()),
                            ("count", count.to_string()),
                            ("cost", cost),
                        ],
                    ]
                    .concat()
                }))
            }
            Bought::NoneEnough(_) => lines.push(common("no")),
            Bought::Unknown => lines.push(common("unknown")),
        }
    }
    if let Some((risks, resilience)) =
        findings.study.resilience.as_ref().zip(findings.resilience.as_ref())
    {
        let cluster = &findings.rows[risks.scenario].cluster;
        for losses in &resilience.losses {
            let fits = match losses.outcome {
                LossOutcome::Fits(_) => "yes",
                LossOutcome::Breaks(_) => "no",
                LossOutcome::Unknown(_) => "unknown",
            };
            let remark = fate_in_words(cluster, losses).unwrap_or_default();
            let line = |kind: &str, name: &String| {
                vec![
                    ("kind", kind.into()),
                    ("name", name.clone()),
                    ("fits", fits.into()),
                    ("remark", remark.clone()),
                ]
            };
            match &losses.group {
                Some(name) => lines.push(line("lose-group", name)),
                None => lines.extend(
                    losses.nodes.iter().map(|node| line("lose-node", &cluster.nodes[node].name)),
                ),
            }
        }
    }
    let columns = "kind name key1 value1 key2 value2 fits headroom headroom_exact stranded_gpus \
                   free_gpus free_cores whole_nodes count cost remark";
    table(&columns.split(' ').collect_vec(), lines)
}
