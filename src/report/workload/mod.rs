//! The reports of `usage` and `replay`.

mod chart;
pub(crate) mod replay;
pub(crate) mod usage;

use crate::cluster::history::Period;
use crate::cluster::{Clock, Seconds};

/// A wait for a table. It is empty if no job ran.
pub(super) fn wait(seconds: Option<f64>) -> String {
    seconds.map(|seconds| Seconds(seconds.round() as i64).roughly()).unwrap_or_default()
}

pub(super) fn percent(share: Option<f64>) -> String {
    share.map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default()
}

/// `1,250`, or with a decimal or two where it is small.
fn amount(value: f64) -> String {
    match value {
        ..0.005 => "0".into(),
        ..1.0 => format!("{value:.2}"),
        ..100.0 => format!("{}", (10.0 * value).round() / 10.0),
        _ => {
            let digits = format!("{value:.0}");
            let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
            groups.collect::<Vec<_>>().join(",")
        }
    }
}

fn period_in_words(period: Period, clock: &Clock) -> String {
    let [from, to] = [period.from, period.to].map(|time| clock.local(time));
    let format = if from.date() == to.date() { "%H:%M %Z" } else { "%Y-%m-%d %H:%M %Z" };
    format!("from {} to {}", from.strftime("%Y-%m-%d %H:%M"), to.strftime(format))
}
