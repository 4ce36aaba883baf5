//! A study's `buy`.

use super::keys::buy::{self, MINIMISE, OFFERS, SCENARIO, WAIT};
use super::keys::offer::{self, MOST, PRICE};
use super::keys::study_file::BUY;
use super::keys::wait::{self, JOBS, SHARE, WITHIN};
use super::models::Models;
use super::values::{new_node_count, scenario_position};
use crate::input::yaml::{Section, word};
use crate::input::{InputError, history, limits, values};
use crate::request::Request;
use crate::request::study::{
    NewNodes, Offer, Price, PurchaseObjective, PurchaseQuestion, Scenario, WaitTarget, WaitingJobs,
};

/// Sums of prices in cents stay exact in the solver's floating point below this.
const HIGHEST_PRICE: f64 = 1e10;
const DEFAULT_SHARE: f64 = 0.95;
/// For a wait, an offer without `most` has as many nodes as the cluster, and at least this many.
const LEAST_ON_OFFER: usize = 32;

pub(super) fn read(
    top: &Section<'_>,
    scenarios: &[Scenario],
    models: &Models,
) -> Result<Option<PurchaseQuestion>, InputError> {
    let Some(section) = top.section(BUY, &buy::KEYS)? else { return Ok(None) };
    let scenario = scenario_position(&section, SCENARIO, scenarios)?;
    let sections = section.sections(OFFERS, &offer::KEYS)?;
    if !(1..=limits::OFFERS).contains(&sections.len()) {
        return Err(section.error(OFFERS, format!("expected from 1 to {} offers", limits::OFFERS)));
    }
    let wait = wait_target(&section, &scenarios[scenario])?;
    let offers = offers(&sections, &scenarios[scenario], models, wait.is_some())?;
    let has_prices = offers.iter().any(|offer| offer.price.is_some());
    let default = if has_prices { PurchaseObjective::Cost } else { PurchaseObjective::Nodes };
    let purchase_objective = section.value(MINIMISE, word)?.unwrap_or(default);
    let needs_prices = has_prices || purchase_objective == PurchaseObjective::Cost;
    if needs_prices && let Some(unpriced) = sections.iter().find(|offer| !offer.has(PRICE)) {
        return Err(unpriced.own_error("`price` is required, to compare it with the others"));
    }
    Ok(Some(PurchaseQuestion { scenario, offers, purchase_objective, wait }))
}

fn wait_target(buy: &Section<'_>, scenario: &Scenario) -> Result<Option<WaitTarget>, InputError> {
    let Some(section) = buy.section(WAIT, &wait::KEYS)? else { return Ok(None) };
    let cluster = &scenario.cluster;
    let Some(history) = &cluster.history else {
        return Err(
            buy.error(WAIT, "waits come from the site's own jobs; give them with --history")
        );
    };
    history::require_for_replay(history, cluster)?;
    Ok(Some(WaitTarget {
        within: section.required(WITHIN, values::duration)?,
        share: section.value(SHARE, share)?.unwrap_or(DEFAULT_SHARE),
        jobs: section.value(JOBS, word)?.unwrap_or(WaitingJobs::Gpu),
    }))
}

/// `95%` or `0.95`. A bare `95` is refused, since a bare `1` could then mean two things.
fn share(text: &str) -> Result<f64, String> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / whole);
    share
        .filter(|&share| share > 0.0 && share <= 1.0)
        .ok_or_else(|| format!("`{text}` is not a share such as 95%"))
}

fn offers(
    sections: &[Section<'_>],
    scenario: &Scenario,
    models: &Models,
    is_for_a_wait: bool,
) -> Result<Vec<Offer>, InputError> {
    // No plan uses more nodes than it has placements.
    let placements: usize = scenario.batch.requests.iter().map(Request::units).sum();
    let useful = placements.min(limits::NEW_NODES);
    let mut on_offer: Vec<NewNodes> = Vec::new();
    for section in sections {
        let count = match section.value(MOST, new_node_count)? {
            Some(most) if is_for_a_wait => most,
            None if is_for_a_wait => {
                (useful + scenario.cluster.nodes.len().max(LEAST_ON_OFFER)).min(limits::NEW_NODES)
            }
            most => most.map_or(useful, |most| most.min(useful)),
        };
        on_offer.push(models.new_nodes(section, count, &scenario.cluster, &on_offer)?);
    }
    let mut offers = Vec::new();
    for (section, nodes) in sections.iter().zip(on_offer) {
        let price = section.value(PRICE, price)?;
        offers.push(Offer { name: section.name.clone(), nodes, price });
    }
    Ok(offers)
}

/// Separators are refused, since 1,500 and 1.500 each mean two things.
fn price(text: &str) -> Result<Price, String> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let is_digits = decimals.bytes().all(|byte| byte.is_ascii_digit());
    let may_be_thousands = whole.len() <= 3 && decimals.len() == 3;
    let has_separator = is_digits && (may_be_thousands || decimals.trim_end_matches('0').len() > 2);
    match text.parse::<f64>() {
        Ok(amount) if (0.0..=HIGHEST_PRICE).contains(&amount) && !has_separator => {
            Ok(Price { cents: (amount * 100.0).round() as u64 })
        }
        _ => Err(format!(
            "`{text}` is not a price such as 250000 or 99.50, without separators or a currency"
        )),
    }
}
