//! The columns that are read, and what each can hold.

use strum::{EnumCount, VariantArray};

use crate::cluster::history::Fact;

/// What scarve asks `sacct` for. None of it is a user's own text.
pub(in crate::input) const SACCT_COLUMNS: &str = "JobID,Cluster,User,Account,Partition,\
    ReservationId,Reservation,Submit,Eligible,Start,End,ElapsedRaw,Timelimit,Priority,State,\
    ReqTRES,AllocTRES";
pub(in crate::input) const SACCTMGR_COLUMNS: &str = "Cluster,Name,ID,TRES,Start,End,NodeNames";

/// Columns that are not read, and in which users or admins can write anything.
const FREE_TEXT: &str = "comment admincomment systemcomment submitline workdir constraints stderr \
                         stdin stdout extra container wckey reason";
/// Columns that are not read, and that hold lists with commas, by how their names begin.
const LISTS: [&str; 4] = ["flags", "licenses", "tresusage", "associations"];

/// Columns that are not read, but whose looks show whether a line has been cut at the right places.
const NUMBERS: [&str; 5] = ["uid", "gid", "associd", "wckeyid", "ntasks"];
const DURATIONS: [&str; 5] = ["cputime", "totalcpu", "usercpu", "systemcpu", "suspended"];

/// Each has the name of its heading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, VariantArray, strum::IntoStaticStr)]
pub(super) enum Column {
    #[strum(serialize = "JobID")]
    JobId,
    #[strum(serialize = "JobIDRaw")]
    JobIdRaw,
    JobName,
    Cluster,
    User,
    Account,
    Partition,
    Reservation,
    ReservationId,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    Timelimit,
    TimelimitRaw,
    Priority,
    State,
    #[strum(serialize = "AllocTRES")]
    AllocTres,
    #[strum(serialize = "ReqTRES")]
    ReqTres,
    #[strum(serialize = "AllocGRES")]
    AllocGres,
    #[strum(serialize = "ReqGRES")]
    ReqGres,
    #[strum(serialize = "AllocCPUS")]
    AllocCpus,
    #[strum(serialize = "ReqCPUS")]
    ReqCpus,
    #[strum(serialize = "CPUTimeRAW")]
    CpuTimeRaw,
    NNodes,
    ReqMem,
    NodeList,
    // The rest are those of `sacctmgr show reservation`.
    Name,
    #[strum(serialize = "ID")]
    Id,
    #[strum(serialize = "TRES")]
    Tres,
}

const OTHER_NAMES: [(&str, Column); 9] = [
    ("NCPUS", Column::AllocCpus),
    ("AllocNodes", Column::NNodes),
    ("TimeStart", Column::Start),
    ("TimeEnd", Column::End),
    ("NodeName", Column::NodeList),
    ("NodeNames", Column::NodeList),
    ("Nodes", Column::NodeList),
    // A padded table cuts these two headings to the width of their columns.
    ("Reservat", Column::ReservationId),
    ("TimelimitR", Column::TimelimitRaw),
];

/// A column of a table, whether or not it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Heading {
    Read(Column),
    FreeText,
    List,
    Number,
    Duration,
    Other,
}

impl Heading {
    pub fn of(text: &str) -> Self {
        let own = Column::VARIANTS.iter().map(|&column| (column.name(), column));
        let known = own.chain(OTHER_NAMES).find(|(name, _)| name.eq_ignore_ascii_case(text));
        let text = text.to_ascii_lowercase();
        match known {
            Some((_, column)) => Self::Read(column),
            None if FREE_TEXT.split(' ').any(|name| name == text) => Self::FreeText,
            None if LISTS.iter().any(|start| text.starts_with(start)) => Self::List,
            None if NUMBERS.contains(&text.as_str()) => Self::Number,
            None if DURATIONS.contains(&text.as_str()) => Self::Duration,
            None => Self::Other,
        }
    }

    pub fn column(self) -> Option<Column> {
        if let Self::Read(column) = self { Some(column) } else { None }
    }

    pub fn is_free_text(self) -> bool {
        matches!(self, Self::FreeText | Self::Read(Column::JobName))
    }
}

impl Column {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The cells of one job or reservation. `None` is a column that its table lacks.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Row<'t>([Option<&'t str>; Column::COUNT]);

impl<'t> Row<'t> {
    pub fn of(cells: impl IntoIterator<Item = (Column, &'t str)>) -> Self {
        let mut row = [None; Column::COUNT];
        for (column, cell) in cells {
            row[column as usize] = Some(cell);
        }
        Self(row)
    }

    pub fn has(&self, column: Column) -> bool {
        self.0[column as usize].is_some()
    }

    pub fn is_blank(&self, column: Column) -> bool {
        self.0[column as usize] == Some("")
    }

    /// The cell, unless it is absent or holds one of Slurm's words for nothing.
    pub fn get(&self, column: Column) -> Option<&'t str> {
        self.0[column as usize].filter(|cell| !is_void(cell))
    }
}

pub(super) fn is_void(cell: &str) -> bool {
    let words = ["", "Unknown", "None", "None assigned", "N/A", "(null)", "NaN", "INVALID"];
    words.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Any one of these tells the fact, and the first tells it best.
pub(super) fn telling(fact: Fact) -> &'static [Column] {
    match fact {
        Fact::Submission => &[Column::Submit, Column::Eligible],
        Fact::Start => &[Column::Start],
        Fact::Gpus => &[Column::AllocTres, Column::ReqTres, Column::AllocGres, Column::ReqGres],
        Fact::Memory => &[Column::AllocTres, Column::ReqTres, Column::ReqMem],
        Fact::TimeLimit => &[Column::Timelimit, Column::TimelimitRaw],
        Fact::Priority => &[Column::Priority],
        Fact::Reservation => &[Column::ReservationId, Column::Reservation],
    }
}

pub(super) fn missing(columns: &str, purpose: &str) -> String {
    format!("it has no column {columns}, which is needed {purpose}. {}", advice())
}

pub(crate) fn advice() -> String {
    format!("This has all that scarve uses:\n  sacct -aXDP -S now-30days -E now -o {SACCT_COLUMNS}")
}

pub(crate) fn reservations_line() -> String {
    format!("sacctmgr -P show reservation start=now-30days format={SACCTMGR_COLUMNS}")
}
