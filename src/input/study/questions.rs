//! A study's `buy` and `resilience`.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::file::{BuyEntry, OfferEntry, ResilienceEntry};
use super::models::{Models, node_count};
use crate::cluster::{IdSet, NodeId};
use crate::input::yaml::{Section, word};
use crate::input::{InputError, limits, requests, suggestion};
use crate::request::Request;
use crate::request::study::{NewNodes, Offer, Price, PurchaseObjective, Risks, Scenario, Shopping};

const HIGHEST_PRICE: f64 = 1e10;

pub(super) fn shopping(
    top: &Section<'_>,
    scenarios: &[Scenario],
    models: &Models,
) -> Result<Option<Shopping>, InputError> {
    let Some(buy) = top.section::<BuyEntry>("buy")? else { return Ok(None) };
    let scenario = chosen(&buy, scenarios)?;
    let Scenario { cluster, batch, .. } = &scenarios[scenario];
    let sections = buy.sections::<OfferEntry>("offers")?;
    if !(1..=limits::OFFERS).contains(&sections.len()) {
        return Err(buy.error("offers", format!("expected from 1 to {} offers", limits::OFFERS)));
    }
    // No plan uses more nodes than it has placements.
    let useful =
        batch.requests.iter().map(Request::nodes_needed).sum::<usize>().min(limits::NEW_NODES);
    let mut on_offer: Vec<NewNodes> = Vec::new();
    for section in &sections {
        let most = section.value("most", node_count)?.map_or(useful, |most| most.min(useful));
        on_offer.push(models.new_nodes(section, most, cluster, &on_offer)?);
    }
    let offer = |(section, nodes): (&Section<'_>, NewNodes)| {
        Ok(Offer { name: section.name.clone(), nodes, price: section.value("price", price)? })
    };
    let offers: Vec<Offer> =
        sections.iter().zip(on_offer).map(offer).collect::<Result<_, InputError>>()?;
    let has_prices = offers.iter().any(|offer| offer.price.is_some());
    let purchase_objective = buy.value("minimise", word)?.unwrap_or(if has_prices {
        PurchaseObjective::Cost
    } else {
        PurchaseObjective::Nodes
    });
    match sections
        .iter()
        .find(|section| !section.has("price"))
        .filter(|_| has_prices || purchase_objective == PurchaseObjective::Cost)
    {
        Some(unpriced) => {
            Err(unpriced.error("", "`price` is required, to compare it with the others"))
        }
        None => Ok(Some(Shopping { scenario, offers, purchase_objective })),
    }
}

/// Separators are refused, since 1,500 and 1.500 each mean two things.
fn price(text: &str) -> Result<Price, String> {
    let has_few_decimals = text.split_once('.').is_none_or(|(_, decimals)| decimals.len() <= 2);
    let amount = text
        .parse::<f64>()
        .ok()
        .filter(|amount| (0.0..=HIGHEST_PRICE).contains(amount) && has_few_decimals);
    let price = amount.map(|amount| Price { cents: (amount * 100.0).round() as u64 });
    price.ok_or_else(|| {
        format!("`{text}` is not a price such as 250000 or 99.50, without separators or a currency")
    })
}

pub(super) fn risks(
    top: &Section<'_>,
    scenarios: &[Scenario],
) -> Result<Option<Risks>, InputError> {
    let Some(section) = top.section::<ResilienceEntry>("resilience")? else { return Ok(None) };
    let scenario = chosen(&section, scenarios)?;
    let cluster = &scenarios[scenario].cluster;
    let each_of =
        match section.entries().get("nodes").map(|value| value.as_str().map(str::to_lowercase)) {
            None => cluster.nodes.ids().collect(),
            Some(Some(word)) if word == "all" => cluster.nodes.ids().collect(),
            Some(Some(word)) if word == "none" => IdSet::default(),
            Some(_) => requests::nodes(&section, "nodes", cluster)?.unwrap_or_default(),
        };
    let mut groups = Vec::new();
    if let Some(table) = section.table("groups")? {
        for (name, _) in table.pairs()? {
            let nodes = requests::nodes(&table, &name, cluster)?.filter(|nodes| !nodes.is_empty());
            let nodes = nodes.ok_or_else(|| {
                table.error(&name, "expected a name that is a word, and its nodes")
            })?;
            groups.push((name, nodes));
        }
    }
    let by_feature = section.value("feature_prefix", |prefix| {
        let mut found = BTreeMap::<String, IdSet<NodeId>>::new();
        for id in cluster.nodes.ids() {
            let features =
                cluster.nodes[id].features.iter().filter(|feature| feature.starts_with(prefix));
            features.for_each(|feature| found.entry(feature.clone()).or_default().insert(id));
        }
        Some(found)
            .filter(|found| !found.is_empty())
            .ok_or(format!("no node has a feature that starts with `{prefix}`"))
    })?;
    groups.extend(by_feature.into_iter().flatten());
    if groups.len() > limits::SCENARIOS {
        return Err(section
            .error("", format!("there are more groups than the limit of {}", limits::SCENARIOS)));
    }
    if each_of.is_empty() && groups.is_empty() {
        return Err(section.error("nodes", "there is no node and no group to lose"));
    }
    Ok(Some(Risks { scenario, each_of, groups }))
}

fn chosen(section: &Section<'_>, scenarios: &[Scenario]) -> Result<usize, InputError> {
    let find = |name: &str| match scenarios.iter().position(|scenario| scenario.name == name) {
        Some(position) if scenarios[position].values.is_empty() => Ok(position),
        Some(_) => Err(format!("`{name}` is a sweep; name a single scenario")),
        None => {
            let known = scenarios.iter().map(|scenario| scenario.name.as_str()).dedup();
            Err(format!("there is no scenario `{name}`{}", suggestion(name, known)))
        }
    };
    Ok(section.value("scenario", find)?.unwrap_or(0))
}
