//! From the cells of a row to records.

use super::cells::Cell;
use super::columns::{self, Meaning};
use crate::cluster::{GapStatus, Topic, hostlist};
use crate::input::InputError;
use crate::input::state::findings::NODES;
use crate::input::state::record::{Form, Kind, Place, Record};
use crate::input::state::records::RawRecords;

pub(super) fn add<'a>(
    kind: Kind,
    cells: &[Cell<'a>],
    place: Place<'a>,
    raw: &mut RawRecords<'a>,
) -> Result<(), InputError> {
    let first = |meaning| cells.iter().find(|cell| cell.meaning == meaning).map(|cell| cell.text);
    let name = match kind {
        Kind::Job => first(Meaning::JobId),
        Kind::Reservation => first(Meaning::Word("ReservationName")),
        _ => first(Meaning::Nodes).or(first(Meaning::Hosts)),
    };
    // `sinfo` has a row for a partition without nodes.
    let Some(name) = name.filter(|name| !matches!(*name, "" | "n/a")) else { return Ok(()) };
    let mut record = Record::new(Form::Table, kind, name, place);
    for cell in cells {
        add_cell(&mut record, kind, cell);
    }
    match kind {
        Kind::Node => finish_node(&mut record, cells, raw)?,
        // Without `-t`, `squeue` lists only jobs that wait or run.
        Kind::Job if record.find("JobState").is_none() => {
            record.add(
                "JobState",
                if record.find("NodeList").is_some() { "RUNNING" } else { "PENDING" },
            );
        }
        _ => {}
    }
    raw.add(kind, record);
    Ok(())
}

fn add_cell<'a>(record: &mut Record<'a>, kind: Kind, &Cell { meaning, text, .. }: &Cell<'a>) {
    match meaning {
        Meaning::NodeState => record.add_some("State", columns::node_state(text)),
        Meaning::JobState => record.add_some("JobState", columns::job_state(text)),
        Meaning::Gres => record.add("Gres", text),
        Meaning::GresUsed => record.add("GresUsed", text),
        Meaning::Layout => ["Sockets", "CoresPerSocket", "ThreadsPerCore"]
            .into_iter()
            .zip(text.split(':'))
            .for_each(|(key, count)| record.add(key, count)),
        Meaning::CpuStates => {
            // A row of several nodes has their sum, which says nothing of any one unless it is 0.
            let is_one = hostlist::count(&record.name().value) == Ok(1);
            record
                .add_some("CPUAlloc", text.split('/').next().filter(|used| is_one || *used == "0"));
            record.add_some("CPUTot", text.rsplit('/').next().filter(|_| is_one));
        }
        Meaning::NodesOrReason => {
            match text.strip_prefix('(').and_then(|reason| reason.strip_suffix(')')) {
                Some(reason) => record.add("Reason", reason),
                None => record.add_some(
                    if kind == Kind::Job { "NodeList" } else { "Nodes" },
                    Some(text).filter(|list| !list.is_empty()),
                ),
            }
        }
        Meaning::Duration(key) => record.add(
            key,
            if matches!(text, "infinite" | "INVALID" | "NOT_SET") { "UNLIMITED" } else { text },
        ),
        Meaning::Count(key) | Meaning::Word(key) | Meaning::Text(key) => record.add(key, text),
        Meaning::Nodes | Meaning::Hosts | Meaning::JobId | Meaning::Other => {}
    }
}

fn finish_node<'a>(
    record: &mut Record<'a>,
    cells: &[Cell<'a>],
    raw: &mut RawRecords<'a>,
) -> Result<(), InputError> {
    let place = record.place();
    let listed = record.name().parse(hostlist::count)?;
    if let Some(count) = record
        .value("NodeCnt")
        .filter(|count| count.parse().is_ok_and(|count: usize| count != listed))
    {
        return Err(place.error(format!(
            "NODES is {count}, but the row lists {listed}; is the list cut short?"
        )));
    }
    let is_least = |value: &str| value.ends_with('+') || value.contains('-');
    let counts = ["CPUTot", "Sockets", "CoresPerSocket", "ThreadsPerCore", "RealMemory", "Weight"];
    let before = record.fields.len();
    record.fields.retain(|field| {
        !(counts.contains(&field.key) && is_least(&field.value)
            || field.key == "AllocMem" && listed > 1)
    });
    if record.fields.len() < before {
        let message = format!(
            "{place}: the row stands for nodes that differ, and gives only the least of them"
        );
        raw.findings.note(Topic::Hardware, GapStatus::Missing, message, Some("sinfo -N -e"));
    }
    let can_grow = |cell: &&Cell<'_>| {
        matches!(
            cell.meaning,
            Meaning::Gres | Meaning::GresUsed | Meaning::Word("AvailableFeatures")
        )
    };
    for cell in cells.iter().filter(can_grow).filter(|cell| cell.is_full && cell.text != "(null)") {
        let message = format!(
            "{}: `{}` fills its column, so it may be truncated",
            place.source.name, cell.text
        );
        raw.findings.note(Topic::Truncated, GapStatus::Assumed, message, Some(NODES));
    }
    Ok(())
}
