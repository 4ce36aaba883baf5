//! A whole study: its scenarios, and then its purchase, its losses and its headroom.

use rayon::prelude::*;

use super::limits::{
    SHARE_FOR_PURCHASE, SHARE_FOR_PURCHASE_BEFORE_LOSSES, SHARE_FOR_WAITS,
    SHARE_FOR_WAITS_BEFORE_PURCHASE,
};
use super::purchase::{self, Bought, LaterPurchase, Purchase};
use super::resilience::{self, LossOutcome, Resilience};
use super::scenarios::{Refused, Row, rows};
use super::{Answer, Meter, headroom, waits};
use crate::deadline::Deadline;
use crate::plan::Outcome;
use crate::request::study::Study;
use crate::workload::replay::{Replay, Workload};

#[derive(Debug)]
pub(crate) struct Findings<'s> {
    pub study: &'s Study,
    /// One for each scenario, the baseline first.
    pub rows: Vec<Row<'s>>,
    /// The history on the cluster as it is, which shows how far the waits can be trusted.
    pub check: Option<Replay>,
    pub purchase: Option<Purchase>,
    /// The purchase that is enough once the running jobs have ended, if that is another one.
    pub later_purchase: Option<LaterPurchase>,
    pub resilience: Option<Resilience>,
}

impl Findings<'_> {
    /// No if a loss breaks a promise, or if the requests fit neither in any scenario nor after a
    /// purchase.
    pub fn answer(&self) -> Answer {
        let outcomes = || self.rows.iter().map(|row| &row.plan.outcome);
        let loss_outcomes =
            || self.resilience.iter().flat_map(|found| &found.losses).map(|losses| &losses.outcome);
        let bought = self.purchase.as_ref().map(|purchase| &purchase.bought);
        let fits = outcomes().any(|outcome| matches!(outcome, Outcome::Placed(_)))
            || matches!(bought, Some(Bought::Enough { .. }));
        let is_open = outcomes().any(|outcome| matches!(outcome, Outcome::Unknown { .. }))
            || loss_outcomes().any(|outcome| matches!(outcome, LossOutcome::Unknown(_)))
            || matches!(bought, Some(Bought::Unknown))
            || (self.study.replays && self.rows.iter().any(|row| row.waits.is_none()));
        let breaks = loss_outcomes().any(|outcome| matches!(outcome, LossOutcome::Breaks(_)))
            || matches!(bought, Some(Bought::NoneEnough(_) | Bought::TooSlow))
            || self.resilience.as_ref().is_some_and(|found| !found.fits_before && !is_open);
        if breaks {
            Answer::No
        } else if is_open {
            Answer::Unknown
        } else if fits {
            Answer::Yes
        } else {
            Answer::No
        }
    }
}

pub(crate) fn whatif<'s>(
    study: &'s Study,
    deadline: Deadline,
    meter: &dyn Meter,
) -> Result<Findings<'s>, Refused<'s>> {
    let mut rows = rows(&study.scenarios, deadline, meter)?;
    let baseline = &study.scenarios[0].cluster;
    let history = baseline.history.as_deref().filter(|_| study.replays);
    let workload = history.map(|history| Workload::of(history, baseline, deadline));
    let workload = workload.as_ref();
    let check = workload.and_then(|workload| {
        let share = if study.purchase.is_some() {
            SHARE_FOR_WAITS_BEFORE_PURCHASE
        } else {
            SHARE_FOR_WAITS
        };
        let deadline = deadline.share(share);
        let target = study.purchase.as_ref().and_then(|question| question.wait);
        let check = workload.replay(baseline, None, deadline);
        meter.expect(rows.len());
        rows.par_iter_mut().for_each(|row| {
            let batch = &row.scenario.batch;
            row.waits = waits::of(workload, &row.cluster, batch, &row.plan, target, deadline);
            meter.finish(1);
        });
        check
    });
    let purchases = study.purchase.as_ref().map(|wanted| {
        let share = if study.resilience.is_some() {
            SHARE_FOR_PURCHASE_BEFORE_LOSSES
        } else {
            SHARE_FOR_PURCHASE
        };
        meter.expect(1);
        let found = purchase::now_and_later(
            &rows[wanted.scenario],
            wanted,
            workload,
            deadline.share(share),
        );
        meter.finish(1);
        found
    });
    let (purchase, later_purchase) =
        purchases.map_or((None, None), |(now, later)| (Some(now), later));
    let resilience = study
        .resilience
        .as_ref()
        .map(|question| resilience::test(&rows[question.scenario], question, deadline, meter));
    // This comes last, since a figure that time cuts short is still true, as "at least".
    if study.most_headroom > 0 {
        let found = headroom::of_each(&rows, study.most_headroom, deadline, meter);
        rows.iter_mut().zip(found).for_each(|(row, headroom)| row.headroom = headroom);
    }
    Ok(Findings { study, rows, check, purchase, later_purchase, resilience })
}
