//! What to buy and what a loss would break, in words and tables.

use indexmap::IndexMap;
use itertools::{Itertools, izip};

use super::reasons::{conflict_in_words, undecided_in_words};
use super::sheet::{Block, Table};
use super::some_nodes;
use crate::cluster::{Cluster, IdSet, NodeId};
use crate::plan::{Conflict, Outcome, Plan};
use crate::report::frame::Detail;
use crate::report::workload::percent;
use crate::request::study::{Price, PurchaseObjective, PurchaseQuestion};
use crate::study::{Bought, Findings, LaterPurchase, LossOutcome, Losses, Resilience};
use crate::wording::{counted, listed};

/// A folded text explains no more losses than this.
const MAX_CONFLICTS: usize = 10;

fn titled(title: &str, findings: &Findings<'_>, scenario: usize) -> Block {
    let name = &findings.study.scenarios[scenario].name;
    Block::Heading(if scenario == 0 {
        title.into()
    } else {
        format!("{title}, in scenario {name}")
    })
}

pub(super) fn purchase_sentence(findings: &Findings<'_>) -> String {
    let Some((question, purchase)) =
        findings.study.purchase.as_ref().zip(findings.purchase.as_ref())
    else {
        return String::new();
    };
    let aim = question.wait.map(|target| format!(" so that {target}")).unwrap_or_default();
    let now = match &purchase.bought {
        Bought::Enough { counts, .. } if counts.iter().all(|&count| count == 0) => {
            format!("Nothing needs buying{aim}.")
        }
        Bought::Enough { counts, cost, optimal, .. } => {
            let quality = match (optimal, question.purchase_objective) {
                (true, PurchaseObjective::Cost) => "Nothing cheaper is enough",
                (true, PurchaseObjective::Nodes) => "Fewer nodes are not enough",
                (false, _) => "That is enough, but not proved the least",
            };
            let buy = match question.scenario {
                0 => "Buy".to_owned(),
                scenario => format!("For {}, buy", findings.study.scenarios[scenario].name),
            };
            let comma = if aim.is_empty() { "" } else { "," };
            let when = findings.later_purchase.as_ref().map_or("", |_| " beside the running jobs");
            format!("{buy} {}{comma}{aim}. {quality}{when}.", order(question, counts, *cost))
        }
        Bought::NoneEnough(_) => "Nothing on offer makes the requests fit.".into(),
        Bought::TooSlow => format!("Not even all that is on offer is enough{aim}."),
        Bought::Unknown => "No purchase was found that is enough, nor a proof that none is.".into(),
    };
    let later = findings.later_purchase.as_ref().map(|LaterPurchase { from, purchase }| {
        let Bought::Enough { counts, cost, .. } = &purchase.bought else {
            return " Whether less is enough once they have ended is unknown.".to_owned();
        };
        let less = match counts.iter().all(|&count| count == 0) {
            true => "nothing needs buying".to_owned(),
            false => format!("it is enough to buy {}", order(question, counts, *cost)),
        };
        let by = purchase.cluster.clock.say(*from);
        format!(" Once the running jobs have ended, by {by}, {less}.")
    });
    now + &later.unwrap_or_default()
}

fn order(question: &PurchaseQuestion, counts: &[usize], cost: Option<Price>) -> String {
    let bought = izip!(counts, &question.offers).filter(|(count, _)| **count > 0);
    let nodes = listed(bought.map(|(count, offer)| format!("{count} x {}", offer.name)));
    nodes + &cost.map_or(String::new(), |cost| format!(", for {cost}"))
}

pub(in crate::report) fn purchase(findings: &Findings<'_>) -> Vec<Block> {
    let Some((question, purchase)) =
        findings.study.purchase.as_ref().zip(findings.purchase.as_ref())
    else {
        return Vec::new();
    };
    let detail = match &purchase.bought {
        Bought::Enough { counts, .. } => {
            let money = |price: Option<Price>| price.iter().join("");
            let rows = izip!(&question.offers, counts).map(|(offer, &count)| {
                let like = offer.nodes.template.name.clone();
                let cost = offer.price.map(|price| price.times(count));
                vec![offer.name.clone(), like, count.to_string(), money(offer.price), money(cost)]
            });
            Block::Table(Table::new(&["Offer", "Model", "Buy", "Price", "Cost"], rows).trimmed())
        }
        Bought::NoneEnough(Plan { outcome: Outcome::Infeasible { conflict, .. }, .. }) => {
            Block::Note(
                "With everything on offer".into(),
                conflict_in_words(&purchase.cluster, conflict),
            )
        }
        Bought::TooSlow => Block::Paragraph(
            "Raise an offer's `most`, or see with `scarve replay` which jobs wait. Those of another \
             partition or type of GPU gain nothing from these nodes."
                .into(),
        ),
        _ => Block::Paragraph(
            "Either time ran out, or no commands were found that the controller accepts.".into(),
        ),
    };
    let waits = match &purchase.bought {
        Bought::Enough { waits: Some(waits), .. } => {
            let in_time = waits
                .within_target
                .map(|share| format!(", and {} are in time", percent(Some(share))));
            let words = format!(
                "The history's jobs then wait {} on average{}.",
                super::waits::mean(waits),
                in_time.unwrap_or_default()
            );
            Some(Block::Paragraph(words))
        }
        _ => None,
    };
    [titled("What to buy", findings, question.scenario), detail].into_iter().chain(waits).collect()
}

pub(super) fn resilience_sentence(resilience: &Resilience) -> String {
    if !resilience.fits_before {
        return "No loss was tried, since there is no plan even before one.".into();
    }
    let count = |wanted: fn(&LossOutcome) -> bool| -> usize {
        let matching = resilience.losses.iter().filter(|losses| wanted(&losses.outcome));
        matching.map(|losses| if losses.group.is_some() { 1 } else { losses.nodes.len() }).sum()
    };
    let all = count(|_| true);
    let broken = count(|outcome| matches!(outcome, LossOutcome::Breaks(_)));
    let open = count(|outcome| matches!(outcome, LossOutcome::Unknown(_)));
    match (broken, open) {
        (0, 0) => format!("The promises survive every loss tried ({all})."),
        (broken, 0) => format!("Of the losses tried, {broken} of {all} would break a promise."),
        (broken, open) => {
            format!(
                "Of the losses tried, {broken} of {all} would break a promise, and for {open} \
                 that is unknown."
            )
        }
    }
}

/// Names a loss, where `names` is the wording for its nodes.
fn lost(group: Option<&String>, nodes: &IdSet<NodeId>, names: String) -> String {
    match group {
        Some(group) => format!("{group} ({names})"),
        None if nodes.len() > 1 => format!("any one of {names}"),
        None => names,
    }
}

/// One line for each group, and one for all single nodes with the same verdict and the same
/// requests in conflict.
fn loss_table(cluster: &Cluster, resilience: &Resilience) -> Table {
    let mut merged = IndexMap::<_, IdSet<NodeId>>::new();
    for losses in &resilience.losses {
        let (verdict, conflict) = match &losses.outcome {
            LossOutcome::Fits(_) => ("yes", String::new()),
            LossOutcome::Breaks(found) => {
                ("no", found.iter().flat_map(Conflict::requests).join(", "))
            }
            LossOutcome::Unknown(_) => ("unknown", String::new()),
        };
        merged.entry((verdict, losses.group.as_ref(), conflict)).or_default().add(&losses.nodes);
    }
    let rows = merged.into_iter().sorted_by_key(|((verdict, ..), _)| *verdict).map(
        |((verdict, group, conflict), nodes)| {
            // Every node whose loss matters is named, with spaces at which the line can break.
            let names = match verdict == "yes" || group.is_some() {
                true => some_nodes(cluster, nodes.iter()),
                false => cluster.nodes.hostlist(nodes.iter()).replace(',', ", "),
            };
            vec![lost(group, &nodes, names), verdict.into(), conflict]
        },
    );
    Table::new(&["Loss", "Fits", "Conflict"], rows).trimmed()
}

pub(super) fn outcome_in_words(cluster: &Cluster, losses: &Losses) -> Option<String> {
    let example = match losses.solved == losses.nodes {
        true => String::new(),
        false => format!("Take {}. ", some_nodes(cluster, losses.solved.iter())),
    };
    match &losses.outcome {
        LossOutcome::Fits(_) => None,
        LossOutcome::Breaks(Some(found)) => Some(example + &conflict_in_words(cluster, found)),
        LossOutcome::Breaks(None) => {
            Some("The conflict was not worked out. Raise --time-limit, or try fewer nodes.".into())
        }
        LossOutcome::Unknown(undecided) => Some(undecided_in_words(undecided)),
    }
}

pub(in crate::report) fn resilience(detail: Detail, findings: &Findings<'_>) -> Vec<Block> {
    let Some((question, resilience)) =
        findings.study.resilience.as_ref().zip(findings.resilience.as_ref())
    else {
        return Vec::new();
    };
    let cluster = &findings.rows[question.scenario].cluster;
    let heading = titled("After a loss", findings, question.scenario);
    if !resilience.fits_before {
        return vec![heading, Block::Paragraph(resilience_sentence(resilience))];
    }
    let harmful = resilience
        .losses
        .iter()
        .filter(|losses| !matches!(losses.outcome, LossOutcome::Fits(_)))
        .collect_vec();
    let note = |losses: &&Losses| {
        let name =
            lost(losses.group.as_ref(), &losses.nodes, some_nodes(cluster, losses.nodes.iter()));
        Some(Block::Note(name, outcome_in_words(cluster, losses)?))
    };
    let mut blocks = vec![heading, Block::Table(loss_table(cluster, resilience))];
    let (shown, folded) = harmful.split_at(detail.of(harmful.len(), MAX_CONFLICTS));
    blocks.extend(shown.iter().filter_map(note));
    if !folded.is_empty() {
        let rest = counted(folded.len(), "more conflict");
        blocks.push(Block::Paragraph(format!("`scarve whatif --full` adds {rest}.")));
    }
    blocks
}
