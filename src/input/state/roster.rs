//! The tables of `sacctmgr -P show`, and those of the same form in which a snapshot says who
//! exists.

use itertools::Itertools;

use super::record::{Field, Place};
use crate::input::InputError;

/// The headings that are read.
const HEADINGS: &str = "Account|Admin|Cluster|Def Acct|Def QOS|Exists|Flags|GraceTime|Group|\
                        GrpJobs|GrpSubmit|GrpTRES|MaxJobs|MaxJobsPA|MaxJobsPU|MaxSubmit|\
                        MaxSubmitPA|MaxSubmitPU|MaxTRES|MaxTRESPA|MaxTRESPerNode|MaxTRESPU|\
                        MaxWall|Members|MinTRES|Name|ParentName|Partition|Preempt|PreemptMode|QOS|\
                        TimeEnd|TimeStart|User";
/// `sacct`, `sshare` and `sreport` print users and accounts in this form too.
const FOREIGN: [&str; 6] = ["JobID", "JobIDRaw", "RawShares", "NormShares", "FairShare", "Used"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Associations,
    Qos,
    DefaultAccounts,
    Users,
    Groups,
    Reservations,
}

pub(super) struct Roster<'a> {
    pub subject: Subject,
    pub place: Place<'a>,
    /// `None` for a column that is not read.
    headings: Vec<Option<&'static str>>,
    rows: Vec<(Place<'a>, &'a str)>,
    /// Its command picked some rows, or its text is cut off.
    pub is_partial: bool,
}

/// The cells of one row that are read.
pub(super) struct Row<'a>(pub Vec<Field<'a>>);

impl<'a> Row<'a> {
    /// `None` if the cell is empty, or the table lacks the column.
    pub fn get(&self, heading: &str) -> Option<&Field<'a>> {
        self.0.iter().find(|cell| cell.key == heading).filter(|cell| !cell.value.is_empty())
    }

    pub fn text(&self, heading: &str) -> Option<String> {
        self.get(heading).map(|cell| cell.value.to_string())
    }

    pub fn list(&self, heading: &str) -> Vec<String> {
        self.get(heading)
            .into_iter()
            .flat_map(|cell| cell.value.split(','))
            .map(str::to_owned)
            .collect()
    }
}

impl<'a> Roster<'a> {
    /// An empty roster, if the line is the header of one.
    pub fn from_header(text: &str, place: Place<'a>) -> Option<Self> {
        if !text.starts_with(char::is_uppercase)
            || text.split('|').any(|cell| FOREIGN.contains(&cell))
        {
            return None;
        }
        let known = |cell: &str| {
            HEADINGS
                .split('|')
                .find(|known| *known == cell.trim().replace("Par Name", "ParentName"))
        };
        let headings = text.contains('|').then(|| text.split('|').map(known).collect_vec())?;
        let has = |heading| headings.contains(&Some(heading));
        let subject = match () {
            _ if has("User") && has("Exists") => Subject::Users,
            _ if has("Group") && has("Exists") && has("Members") => Subject::Groups,
            _ if has("User") && has("Def Acct") => Subject::DefaultAccounts,
            _ if has("User") && has("Account") => Subject::Associations,
            _ if has("Name") && has("TimeStart") && has("TimeEnd") => Subject::Reservations,
            _ if has("Name")
                && ["GraceTime", "Preempt", "MaxWall", "MaxTRES", "MaxTRESPU", "GrpTRES"]
                    .into_iter()
                    .any(has) =>
            {
                Subject::Qos
            }
            _ => return None,
        };
        Some(Self { subject, place, headings, rows: Vec::new(), is_partial: false })
    }

    pub fn add_row(&mut self, text: &'a str, place: Place<'a>) -> Result<(), InputError> {
        let cells = text.split('|').count();
        let columns = self.headings.len();
        if cells != columns {
            return Err(place.error(format!(
                "this row has {cells} cells and its header {columns}; is it wrapped or cut short?"
            )));
        }
        self.rows.push((place, text));
        Ok(())
    }

    pub fn headings(&self) -> impl Iterator<Item = &'static str> {
        self.headings.iter().flatten().copied()
    }

    pub fn has(&self, heading: &str) -> bool {
        self.headings().any(|own| own == heading)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'a>> {
        self.rows.iter().map(|&(place, text)| {
            let cells = self.headings.iter().zip(text.split('|'));
            Row(cells
                .filter_map(|(key, cell)| {
                    Some(Field { key: (*key)?, value: cell.trim().into(), place })
                })
                .collect())
        })
    }
}
