//! Charts as inline SVG. Lines differ in their dashes too, so that none relies on colour.

use itertools::Itertools;
use maud::{Markup, html};

use super::amount;
use crate::cluster::history::Period;
use crate::cluster::time::DAY;
use crate::cluster::{Clock, Seconds};

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 180.0;
/// The room for the labels of the axes.
const LEFT: f64 = 52.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 24.0;
const TIME_LABELS: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Style {
    /// What the others are compared with.
    Reference,
    Main,
    Changed,
}

impl Style {
    fn colour(self) -> &'static str {
        match self {
            Self::Reference => "#56606c",
            Self::Main => "#0b5a96",
            Self::Changed => "#b86e00",
        }
    }

    fn dashes(self) -> &'static str {
        match self {
            Self::Reference => "2 3",
            Self::Main => "none",
            Self::Changed => "8 4",
        }
    }
}

pub(super) struct Series<'s> {
    pub name: &'s str,
    pub style: Style,
    /// One for each equal step of the period.
    pub values: &'s [f64],
}

/// A round number that is not below `value`, and whose half is round too.
fn ceiling(value: f64) -> f64 {
    let unit = 10_f64.powf(value.max(1.0).log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0]
        .map(|step| step * unit)
        .into_iter()
        .find(|&top| top >= value)
        .unwrap_or(10.0 * unit)
}

pub(super) fn over_time(
    title: &str,
    series: &[Series<'_>],
    period: Period,
    clock: &Clock,
) -> Markup {
    let top = ceiling(series.iter().flat_map(|one| one.values).copied().fold(0.0, f64::max));
    let x = |share: f64| format!("{:.1}", LEFT + share * (WIDTH - LEFT));
    let y = |value: f64| format!("{:.1}", TOP + (1.0 - value / top) * (HEIGHT - TOP - BOTTOM));
    let points = |values: &[f64]| {
        let corner =
            |step: usize, value| format!("{},{}", x(step as f64 / values.len() as f64), y(value));
        let steps = values.iter().enumerate();
        steps.flat_map(|(step, &value)| [corner(step, value), corner(step + 1, value)]).join(" ")
    };
    let format = if period.length().0 > 4 * DAY.0 { "%Y-%m-%d" } else { "%a %H:%M" };
    let label = |share: f64| {
        let time = period.from + Seconds((share * period.length().0 as f64) as i64);
        clock.local(time).strftime(format).to_string()
    };
    html! {
        h3 { (title) }
        div.key { @for one in series { span {
            svg width="28" height="10" aria-hidden="true" { (line("0,5 28,5", one.style)) } " " (one.name)
        } } }
        div.scroll {
            svg role="img" aria-label=(title) viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } font-size="11"
                fill="#56606c" style="width:100%;min-width:32rem;max-width:60rem" {
                @for value in [0.0, top / 2.0, top] {
                    line x1=(LEFT) x2=(WIDTH) y1=(y(value)) y2=(y(value)) stroke="#d3d9e0" {}
                    text x=(LEFT - 6.0) y=(y(value)) dy="4" text-anchor="end" { (amount(value)) }
                }
                @for share in (0..TIME_LABELS).map(|step| step as f64 / TIME_LABELS as f64) {
                    line x1=(x(share)) x2=(x(share)) y1=(y(0.0)) y2=(HEIGHT - 4.0) stroke="#d3d9e0" {}
                    text x=(x(share)) dx="4" y=(HEIGHT - 6.0) { (label(share)) }
                }
                @for one in series { (line(&points(one.values), one.style)) }
            }
        }
    }
}

fn line(points: &str, style: Style) -> Markup {
    html! {
        polyline points=(points) fill="none" stroke=(style.colour()) stroke-width="1.8"
            stroke-dasharray=(style.dashes()) {}
    }
}

/// A row for each name, with a bar and its label in each column.
pub(super) fn bars(header: &[&str], rows: &[(&str, Vec<(f64, String)>)]) -> Markup {
    let values = rows.iter().flat_map(|(_, cells)| cells).map(|(value, _)| *value);
    let highest = values.fold(f64::MIN_POSITIVE, f64::max);
    html! {
        div.scroll { table.chart {
            thead { tr { @for title in header { th { (title) } } } }
            tbody { @for (name, cells) in rows { tr {
                th scope="row" { (name) }
                @for (value, label) in cells {
                    td style="width:26%;white-space:nowrap" {
                        i style=(format!("width:{:.1}%", 65.0 * value / highest)) {} (label)
                    }
                }
            } } }
        } }
    }
}
