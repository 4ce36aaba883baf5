//! Jobs and reservations along an axis of time that starts now.

use itertools::Itertools;
use maud::{Markup, html};

use super::page::percent;
use crate::cluster::time::{DAY, HOUR, WEEK, YEAR};
use crate::cluster::{Cluster, Flag, IdSet, Job, NodeId, Schedule, Seconds, Time};
use crate::plan::Placed;
use crate::report::rows;
use crate::report::study::some_nodes;
use crate::wording::counted;

/// Each kind of lane gets so many rows. More reservations are folded away, and more jobs are drawn
/// in groups.
const MAX_ROWS: usize = 16;
/// The bars of an hourly recurrence would otherwise make the page large.
const MAX_OCCURRENCES: usize = 200;
/// More labels would run into each other on the axis.
const MAX_TICKS: i64 = 8;

struct Lane {
    class: &'static str,
    name: String,
    schedules: Vec<Schedule>,
    when: String,
}

pub(super) fn draw(cluster: &Cluster, nodes: &IdSet<NodeId>, placed: Option<&Placed>) -> Markup {
    let lane = |class, name: &str, on: Vec<NodeId>, schedule: Schedule| {
        let name = format!("{name} on {}", some_nodes(cluster, on));
        Lane { class, name, schedules: vec![schedule], when: cluster.clock.say_schedule(&schedule) }
    };
    let mut planned = Vec::new();
    if let Some(placed) = placed {
        let rows = rows::by_entry(placed);
        planned.extend(rows.iter().flatten().filter(|row| !row.first().existing).map(|row| Lane {
            schedules: row.placements.iter().map(|made| made.schedule).dedup().collect(),
            when: row.when(cluster),
            ..lane("planned", &row.name(), row.nodes.clone(), row.first().schedule)
        }));
        let holds = placed.license_holds.iter().filter(|hold| !hold.existing);
        planned.extend(holds.map(|hold| Lane {
            name: hold.name.clone(),
            ..lane("planned", "", Vec::new(), hold.schedule)
        }));
        let waves = placed.maintenance.iter().flat_map(|downtime| &downtime.waves);
        planned.extend(
            waves.map(|wave| lane("unavailable", &wave.name, wave.nodes.clone(), wave.schedule)),
        );
    }
    let existing = cluster
        .reservations
        .iter()
        .filter(|held| held.nodes.iter().any(|&node| nodes.contains(node)));
    let existing = existing.sorted_by_key(|held| held.schedule.start).map(|held| {
        let class = if held.has(Flag::Maintenance) { "unavailable" } else { "reserved" };
        lane(class, &held.name, held.nodes.clone(), held.schedule)
    });
    let kinds = [
        ("Planned", planned),
        ("Reservations", existing.collect()),
        ("Jobs", jobs(cluster, nodes)),
    ];
    let axis = Axis::over(cluster, kinds.iter().flat_map(|(_, lanes)| lanes));
    html! {
        section.timeline {
            h2 { "Timeline" }
            @if kinds.iter().all(|(_, lanes)| lanes.is_empty()) {
                p { "These nodes have no job and no reservation." }
            } @else {
                div.lane { span {} div.axis { @for (time, label) in axis.ticks() {
                    span style={ "left:" (axis.offset(time)) } { (label) }
                } } span {} }
            }
            @for (title, lanes) in kinds.iter().filter(|(_, lanes)| !lanes.is_empty()) {
                h3 { (title) }
                @for lane in lanes.iter().take(MAX_ROWS) { (axis.lane(lane)) }
                @if lanes.len() > MAX_ROWS {
                    details.rest {
                        summary { (lanes.len() - MAX_ROWS) " more" }
                        @for lane in &lanes[MAX_ROWS..] { (axis.lane(lane)) }
                    }
                }
            }
        }
    }
}

/// The jobs are in the order of their ends. A group's bar lasts until its last job ends.
fn jobs(cluster: &Cluster, nodes: &IdSet<NodeId>) -> Vec<Lane> {
    let here =
        cluster.jobs.iter().filter(|job| job.shares.iter().any(|share| nodes.contains(share.node)));
    let here = here.sorted_by_key(|job| (job.end, job.id)).collect_vec();
    let lane = |group: &[&Job]| {
        let last = group[group.len() - 1];
        let shares = group.iter().flat_map(|job| &job.shares);
        let gpus = counted(shares.clone().map(|share| share.gpus.len()).sum(), "GPU");
        let name = match group {
            [job] => {
                format!(
                    "{} ({}, {gpus}) on {}",
                    job.id,
                    job.user,
                    some_nodes(cluster, shares.map(|share| share.node))
                )
            }
            _ => format!("{} with {gpus}", counted(group.len(), "job")),
        };
        let when = if last.is_open_ended() {
            "no time limit".into()
        } else {
            format!("until {}", cluster.clock.say(last.end))
        };
        let end = if last.is_open_ended() { Time::PERMANENT } else { last.end.max(cluster.now()) };
        Lane { class: "job", name, schedules: vec![Schedule::once(cluster.now(), end)], when }
    };
    here.chunks(here.len().div_ceil(MAX_ROWS).max(1)).map(lane).collect()
}

struct Axis<'a> {
    cluster: &'a Cluster,
    end: Time,
}

impl<'a> Axis<'a> {
    /// The axis is long enough for every start within a year, and for every end within eight weeks.
    fn over<'l>(cluster: &'a Cluster, lanes: impl Iterator<Item = &'l Lane>) -> Self {
        let now = cluster.now();
        let marks = lanes.flat_map(|lane| &lane.schedules).flat_map(|schedule| {
            let second = schedule.recurrence.map(|recurrence| schedule.end + recurrence.step());
            let ends = [schedule.end]
                .into_iter()
                .chain(second)
                .filter(|&end| end <= now + Seconds(8 * WEEK.0));
            ends.chain(Some(schedule.start).filter(|&start| start <= now + YEAR))
        });
        let span = marks.max().map_or(DAY, |last| last.since(now)).max(Seconds(6 * HOUR.0));
        Self { cluster, end: now + Seconds(span.0 + span.0 / 12) }
    }

    fn share(&self, from: Time, to: Time) -> String {
        percent(to.since(from).0 as f64, self.end.since(self.cluster.now()).0 as f64)
    }

    fn offset(&self, time: Time) -> String {
        self.share(self.cluster.now(), time)
    }

    /// After "now", the ticks are at whole local hours or midnights, and away from both ends.
    fn ticks(&self) -> Vec<(Time, String)> {
        let clock = &self.cluster.clock;
        let now = self.cluster.now();
        let span = self.end.since(now).0;
        let steps = [1, 3, 6, 12, 24, 48, 96, 168, 336, 672].map(|hours| hours * HOUR.0);
        let step = steps.into_iter().find(|step| span / step < MAX_TICKS).unwrap_or(8 * WEEK.0);
        let midnight = clock.local(now).datetime().start_of_day();
        let walls = midnight
            .series(jiff::Span::new().seconds(step))
            .map_while(|wall| clock.at_wall_time(wall));
        let shown = walls
            .take_while(|&time| time < self.end - Seconds(span / 12))
            .filter(|&time| time > now + Seconds(span / 16));
        let format = if step < DAY.0 { "%a %H:%M" } else { "%-d %b" };
        [(now, "now".into())]
            .into_iter()
            .chain(shown.map(|time| (time, clock.local(time).strftime(format).to_string())))
            .collect()
    }

    fn lane(&self, lane: &Lane) -> Markup {
        let now = self.cluster.now();
        let spells = lane.schedules.iter().flat_map(|schedule| {
            schedule
                .occurrences(now, &self.cluster.clock)
                .take_while(|spell| spell.start < self.end)
        });
        html! {
            div.lane {
                span { (lane.name) }
                div.track { @for spell in spells.take(MAX_OCCURRENCES) {
                    @let start = spell.start.max(now);
                    @let end = spell.end.min(self.end);
                    i.(lane.class).open[spell.end > self.end]
                        style={ "left:" (self.offset(start)) ";width:" (self.share(start, end)) } {}
                } }
                span { (lane.when) }
            }
        }
    }
}
