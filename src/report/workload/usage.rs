//! The use of reservations as text, JSON, CSV, metrics and a page.

use std::cmp::Ordering;

use itertools::Itertools;
use maud::html;
use serde_json::{Value, json};

use super::chart::{self, Series, Style};
use super::{amount, percent, period_in_words, wait};
use crate::cluster::Clock;
use crate::report::frame::{SCHEMA, merged, section};
use crate::report::html::page::{blocks, commands, frame};
use crate::report::metrics::Gauge;
use crate::report::study::csv::{self, Line};
use crate::report::study::sheet::{self, Block, Table};
use crate::report::{counted, lines, listed, requests};
use crate::request::{Batch, Objective};
use crate::workload::suggestion::Suggestion;
use crate::workload::usage::{Hours, Meter, Totals, Usage};

/// Without `--full`, the table has this many reservations, and the first few of them get details.
const MOST_ROWS: usize = 15;
const MOST_DETAILS: usize = 3;
const MOST_USERS: usize = 4;
/// A page draws no more charts than this.
const MOST_CHARTS: usize = 40;

const COLUMNS: &str = "kind name user jobs reserved_gpu_hours used_gpu_hours idle_gpu_hours \
                       reserved_cpu_hours used_cpu_hours idle_cpu_hours peak_gpus peak_cpus \
                       outside_jobs outside_mean_wait_seconds outside_p95_wait_seconds suggestion";

pub(crate) struct UsageReport<'a> {
    pub meter: Meter<'a>,
    pub clock: &'a Clock,
    pub totals: Totals,
    pub reservations: Vec<(Usage<'a>, Option<Suggestion>)>,
    /// What the history cannot tell.
    pub notes: Vec<String>,
}

type Entry<'a> = (Usage<'a>, Option<Suggestion>);

/// The hours by which a reservation is measured.
fn main_hours(usage: &Usage<'_>, hours: Option<Hours>) -> Option<f64> {
    hours
        .and_then(|hours| if usage.counts_gpus() { hours.gpu_hours } else { Some(hours.cpu_hours) })
}

fn unit(usage: &Usage<'_>) -> &'static str {
    if usage.counts_gpus() { "GPU" } else { "CPU" }
}

impl UsageReport<'_> {
    /// Those with GPUs come first, and then the idlest.
    fn idlest_first(&self) -> Vec<&Entry<'_>> {
        let key = |(usage, _): &Entry<'_>| (usage.counts_gpus(), main_hours(usage, usage.idle()));
        let order = |one: &&Entry<'_>, other: &&Entry<'_>| {
            key(other).partial_cmp(&key(one)).unwrap_or(Ordering::Equal)
        };
        self.reservations.iter().sorted_by(order).collect()
    }

    fn headline(&self) -> String {
        let Totals { jobs, used, .. } = self.totals;
        let gpus = used.gpu_hours.map(|hours| format!("{} GPU-hours", amount(hours)));
        let hours =
            listed(gpus.into_iter().chain([format!("{} CPU-hours", amount(used.cpu_hours))]));
        let when =
            self.meter.period.map(|period| format!(" {}", period_in_words(period, self.clock)));
        let all =
            format!("In all, {} used {hours}{}.", counted(jobs, "job"), when.unwrap_or_default());
        let first = match self.idlest_first()[..] {
            [] => return all,
            [(only, _)] => verdict(only),
            [(idlest, _), ..] => {
                format!(
                    "Of {} reservations, the idlest comes first. {}",
                    self.reservations.len(),
                    verdict(idlest)
                )
            }
        };
        format!("{first} {all}")
    }

    fn table(entries: &[&Entry<'_>]) -> Table {
        let cells = |(usage, _): &&Entry<'_>| {
            let hours = |hours| main_hours(usage, hours).map_or("?".into(), amount);
            let peak = usage.peak.map(|[gpus, cpus]| if usage.counts_gpus() { gpus } else { cpus });
            vec![
                usage.name.clone(),
                format!("{}-hours", unit(usage)),
                hours(usage.reserved),
                hours(Some(usage.totals.used)),
                hours(usage.idle()),
                percent(usage.share_used()),
                peak.iter().join(""),
                usage.totals.jobs.to_string(),
            ]
        };
        let header = ["Reservation", "Unit", "Reserved", "Used", "Idle", "Use", "Peak", "Jobs"];
        Table::new(&header, entries.iter().map(cells)).trimmed()
    }

    /// The lines of a request file: the whole entry if it is known, and else the keys to set.
    fn request_lines(&self, name: &str, suggestion: &Suggestion) -> Vec<String> {
        if suggestion.edit.is_empty() {
            return Vec::new();
        }
        let edit = json!({"reservations": {name: suggestion.edit}});
        let yaml = self.whole_request(suggestion).or_else(|| serde_yaml::to_string(&edit).ok());
        yaml.iter().flat_map(|yaml| yaml.lines()).map(str::to_owned).collect()
    }

    fn whole_request(&self, suggestion: &Suggestion) -> Option<String> {
        let requests = vec![suggestion.request.clone()?];
        let batch = Batch { objectives: Objective::DEFAULT.to_vec(), requests };
        Some(requests::yaml(self.meter.cluster?, &batch))
    }

    pub fn text(&self, is_full: bool) -> String {
        let entries = self.idlest_first();
        let limit = |most: usize| if is_full { entries.len() } else { most.min(entries.len()) };
        let mut text = sheet::text(&[Block::Paragraph(self.headline())]);
        if !entries.is_empty() {
            text += &format!(
                "\n{}",
                sheet::text(&[Block::Table(Self::table(&entries[..limit(MOST_ROWS)]))])
            );
        }
        for entry @ (usage, suggestion) in &entries[..limit(MOST_DETAILS)] {
            let heading = Block::Heading(usage.name.clone());
            text += &format!(
                "\n{}",
                sheet::text(&[heading].into_iter().chain(details(entry, is_full)).collect_vec())
            );
            text.extend(
                suggestion
                    .iter()
                    .map(|found| lines("      ", &self.request_lines(&usage.name, found))),
            );
        }
        if limit(MOST_DETAILS) < entries.len() {
            text += &format!(
                "\n--full, or a name, shows the other {}.\n",
                entries.len() - MOST_DETAILS
            );
        }
        text + &section("Assumed or missing", self.notes.iter().cloned())
    }

    pub fn json(&self) -> String {
        let reservation = |(usage, suggestion): &Entry<'_>| {
            let [reserved, used, idle] = [usage.reserved, Some(usage.totals.used), usage.idle()];
            let gpus = |hours: Option<Hours>| hours.and_then(|hours| hours.gpu_hours);
            let cpus = |hours: Option<Hours>| hours.map(|hours| hours.cpu_hours);
            let user =
                |(name, totals): &(&str, Totals)| merged(json!({"user": name}), json!(totals));
            let suggested = |found: &Suggestion| {
                json!({
                    "summary": found.summary,
                    "edit": found.edit,
                    "delete": found.edit.is_empty(),
                    "started_at_once": found.started_at_once,
                    "requests_yaml": self.whole_request(found),
                })
            };
            json!({
                "name": usage.name,
                "jobs": usage.totals.jobs,
                "reserved_gpu_hours": gpus(reserved),
                "used_gpu_hours": gpus(used),
                "idle_gpu_hours": gpus(idle),
                "reserved_cpu_hours": cpus(reserved),
                "used_cpu_hours": cpus(used),
                "idle_cpu_hours": cpus(idle),
                "peak_gpus": usage.peak.map(|[gpus, _]| gpus).filter(|_| gpus(used).is_some()),
                "peak_cpus": usage.peak.map(|[_, cpus]| cpus),
                "users": usage.users.iter().map(user).collect_vec(),
                "outsiders": usage.outsiders,
                "suggestion": suggestion.as_ref().map(suggested),
            })
        };
        let result: Value = json!({
            "schema": SCHEMA,
            "cluster": self.meter.cluster.map(|cluster| &cluster.name),
            "from": self.meter.period.map(|period| period.from),
            "to": self.meter.period.map(|period| period.to),
            "totals": self.totals,
            "reservations": self.reservations.iter().map(reservation).collect_vec(),
            "notes": self.notes,
        });
        format!("{result:#}\n")
    }

    pub fn csv(&self) -> String {
        fn cell<T: ToString>(column: &'static str, value: Option<T>) -> (&'static str, String) {
            (column, value.map(|value| value.to_string()).unwrap_or_default())
        }
        let used = |kind: &str, name: &str, totals: &Totals| -> Line {
            vec![
                cell("kind", Some(kind)),
                cell("name", Some(name)),
                cell("jobs", Some(totals.jobs)),
                cell("used_gpu_hours", totals.used.gpu_hours),
                cell("used_cpu_hours", Some(totals.used.cpu_hours)),
            ]
        };
        let mut all = vec![used("total", "", &self.totals)];
        for (usage, suggestion) in &self.reservations {
            let outsiders = usage.outsiders;
            let mut line = used("reservation", &usage.name, &usage.totals);
            line.extend([
                cell("reserved_gpu_hours", usage.reserved.and_then(|hours| hours.gpu_hours)),
                cell("reserved_cpu_hours", usage.reserved.map(|hours| hours.cpu_hours)),
                cell("idle_gpu_hours", usage.idle().and_then(|hours| hours.gpu_hours)),
                cell("idle_cpu_hours", usage.idle().map(|hours| hours.cpu_hours)),
                cell("peak_gpus", usage.peak.map(|[gpus, _]| gpus)),
                cell("peak_cpus", usage.peak.map(|[_, cpus]| cpus)),
                cell("outside_jobs", outsiders.map(|waits| waits.jobs)),
                cell(
                    "outside_mean_wait_seconds",
                    outsiders.and_then(|waits| waits.mean_wait_seconds),
                ),
                cell(
                    "outside_p95_wait_seconds",
                    outsiders.and_then(|waits| waits.p95_wait_seconds),
                ),
                cell("suggestion", suggestion.as_ref().map(|found| &found.summary)),
            ]);
            all.push(line);
            all.extend(usage.users.iter().map(|(user, totals)| {
                [used("user", &usage.name, totals), vec![cell("user", Some(user))]].concat()
            }));
        }
        csv::table(COLUMNS, all)
    }

    pub fn prometheus(&self) -> String {
        let cluster = self.meter.cluster.map_or("", |cluster| &cluster.name);
        type Measure = fn(&Usage<'_>) -> Option<f64>;
        let measures: [(&str, &str, Measure); 9] = [
            ("reservation_reserved_gpu_hours", "GPU-hours reserved.", |one| {
                one.reserved?.gpu_hours
            }),
            ("reservation_used_gpu_hours", "GPU-hours used.", |one| one.totals.used.gpu_hours),
            ("reservation_idle_gpu_hours", "GPU-hours idle.", |one| one.idle()?.gpu_hours),
            ("reservation_reserved_cpu_hours", "CPU-hours reserved.", |one| {
                Some(one.reserved?.cpu_hours)
            }),
            ("reservation_used_cpu_hours", "CPU-hours used.", |one| {
                Some(one.totals.used.cpu_hours)
            }),
            ("reservation_idle_cpu_hours", "CPU-hours idle.", |one| Some(one.idle()?.cpu_hours)),
            ("reservation_peak_gpus", "The most GPUs in use at once.", |one| {
                Some(one.peak?[0] as f64)
            }),
            ("reservation_jobs", "Jobs in the reservation.", |one| Some(one.totals.jobs as f64)),
            (
                "reservation_outside_mean_wait_seconds",
                "The mean wait of other jobs for the same kind of GPU.",
                |one| one.outsiders?.mean_wait_seconds,
            ),
        ];
        let of_reservations = measures.map(|(name, help, measure)| {
            let samples = self.reservations.iter().filter_map(|(usage, _)| {
                Some((vec![("name", usage.name.as_str())], measure(usage)?))
            });
            Gauge { cluster, name, help, samples: samples.collect() }
        });
        let length = self.meter.period.map(|period| period.length().0 as f64);
        let of_all = [
            ("usage_jobs", "All jobs.", Some(self.totals.jobs as f64)),
            ("usage_gpu_hours", "GPU-hours of all jobs.", self.totals.used.gpu_hours),
            ("usage_cpu_hours", "CPU-hours of all jobs.", Some(self.totals.used.cpu_hours)),
            ("usage_period_seconds", "The time that the other figures cover.", length),
        ];
        let of_all = of_all.map(|(name, help, value)| Gauge {
            cluster,
            name,
            help,
            samples: value.iter().map(|&value| (Vec::new(), value)).collect(),
        });
        of_all.iter().chain(&of_reservations).join("")
    }

    pub fn html(&self) -> String {
        let entries = self.idlest_first();
        let body = html! {
            @if !entries.is_empty() { (blocks(&[Block::Table(Self::table(&entries))])) }
            @for entry @ (usage, suggestion) in entries.iter().take(MOST_CHARTS) {
                h2 { (usage.name) }
                @if let Some(period) = self.meter.period {
                    @let [reserved, used] = usage.over_time(period);
                    @let series = [
                        Series { name: "reserved", style: Style::Reference, values: &reserved },
                        Series { name: "in use", style: Style::Main, values: &used },
                    ];
                    @let known = &series[usize::from(usage.reserved.is_none())..];
                    (chart::over_time(&format!("{}s over time", unit(usage)), known, period, self.clock))
                }
                (blocks(&details(entry, true)))
                @let yaml = suggestion.iter().flat_map(|found| self.request_lines(&usage.name, found)).collect_vec();
                @if !yaml.is_empty() { (commands(&yaml)) }
            }
            @if entries.len() > MOST_CHARTS { p { "Name any other reservation to see its chart." } }
            @if !self.notes.is_empty() {
                h2 { "Assumed or missing" }
                ul { @for note in &self.notes { li { (note) } } }
            }
        };
        let origin = self.meter.cluster.map_or(&self.meter.history.origin, |cluster| &cluster.name);
        frame("Use of reservations", origin, origin, &self.headline(), body)
    }
}

fn verdict(usage: &Usage<'_>) -> String {
    let name = &usage.name;
    let unit = unit(usage);
    let used = main_hours(usage, Some(usage.totals.used)).map_or("?".into(), amount);
    match (usage.share_used(), main_hours(usage, usage.reserved)) {
        (share @ Some(_), Some(reserved)) => {
            format!("{name} used {} of its {} {unit}-hours.", percent(share), amount(reserved))
        }
        (None, Some(_)) if usage.jobs.is_empty() => format!("{name} was not in force."),
        _ => format!("{name} used {used} {unit}-hours, and how many it had is not known."),
    }
}

fn details((usage, suggestion): &Entry<'_>, is_full: bool) -> Vec<Block> {
    let mut notes = Vec::new();
    let shown = if is_full { usage.users.len() } else { MOST_USERS };
    let user = |(name, totals): &(&str, Totals)| {
        let name = if name.is_empty() { "unknown users" } else { name };
        let hours = main_hours(usage, Some(totals.used)).map_or("?".into(), amount);
        format!("{name} ({hours} {}-hours in {})", unit(usage), counted(totals.jobs, "job"))
    };
    let others = usage.users.len().checked_sub(shown).filter(|&others| others > 0);
    let users =
        usage.users.iter().take(shown).map(user).chain(others.map(|count| format!("{count} more")));
    notes.extend((!usage.users.is_empty()).then(|| ("Used by", listed(users) + ".")));
    if let Some(reserved) = usage.reserved.filter(|_| usage.counts_gpus()) {
        let used = amount(usage.totals.used.cpu_hours);
        notes.push((
            "CPU-hours",
            format!("{used} used of {} reserved.", amount(reserved.cpu_hours)),
        ));
    }
    if let Some(waits) = usage.outsiders.filter(|waits| waits.mean_wait_seconds.is_some()) {
        let kind = if usage.has_gpus() { "for the same kind of GPU" } else { "without GPUs" };
        let words = format!(
            "{} {kind} waited {} on average, and 95% of them at most {}.",
            counted(waits.jobs - waits.never_ran, "other job"),
            wait(waits.mean_wait_seconds),
            wait(waits.p95_wait_seconds.map(|seconds| seconds as f64))
        );
        notes.push(("Meanwhile", words));
    }
    notes.extend(suggestion.as_ref().map(|found| ("Suggestion", found.summary.clone())));
    notes.into_iter().map(|(name, words)| Block::Note(name.into(), words)).collect()
}
