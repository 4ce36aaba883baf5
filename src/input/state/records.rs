//! Everything that was found in the sources, sorted by what it is about but not yet interpreted.

use rayon::prelude::*;

use super::findings::Findings;
use super::gres_conf::GresConf;
use super::record::{Field, Form, Kind, Place, Record};
use super::release::RetiredSetting;
use super::roster::Roster;
use super::topology_file::TopologyFile;
use crate::cluster::hostlist;
use crate::input::{InputError, limits};

/// The keys of [`RawRecords::moments`], from the most trusted: a line of its own such as `date`
/// prints, the heading of `scontrol show config`, and a JSON response's `last_update`.
pub(super) const DATE: &str = "date";
pub(super) const HEADING: &str = "Configuration data as of";
pub(super) const LAST_UPDATE: &str = "last_update";

#[derive(Default)]
pub(super) struct RawRecords<'a> {
    records: [Vec<Record<'a>>; 7],
    /// The kinds that Slurm said there are none of, as opposed to not having been asked.
    pub none_of: Vec<Kind>,
    pub node_sets: Vec<NodeSet>,
    /// Each copy of gres.conf, and each output of `slurmd -G`.
    pub gres_confs: Vec<GresConf<'a>>,
    /// `BlockSizes` of topology.conf.
    pub block_sizes: Option<Field<'a>>,
    /// Each copy of topology.yaml, and each output of `scontrol show topoconf`.
    pub topology_files: Vec<TopologyFile<'a>>,
    pub rosters: Vec<Roster<'a>>,
    /// What slurm.conf has that later releases refuse.
    pub retired_settings: Vec<RetiredSetting>,
    /// When each source was taken. The key is [`DATE`], [`HEADING`] or [`LAST_UPDATE`].
    pub moments: Vec<Field<'a>>,
    pub zones: Vec<Field<'a>>,
    /// `Include` lines whose file is not there.
    pub lost_includes: Vec<Place<'a>>,
    pub anonymized: bool,
    /// A warning for each file, or text around a description, that was not read.
    pub skipped: Vec<String>,
    pub findings: Findings,
}

/// A `NodeSet=` line of slurm.conf.
pub(super) struct NodeSet {
    pub name: String,
    pub nodes: String,
    pub feature: Option<String>,
}

impl<'a> RawRecords<'a> {
    pub fn add(&mut self, kind: Kind, record: Record<'a>) {
        self.records[kind as usize].push(record);
    }

    pub fn of(&self, kind: Kind) -> &[Record<'a>] {
        &self.records[kind as usize]
    }

    pub fn has(&self, kind: Kind, form: Form) -> bool {
        self.of(kind).iter().any(|record| record.form == form)
    }

    /// Whether the sources tell of this kind at all, if only that there are none.
    pub fn covers(&self, kind: Kind) -> bool {
        !self.of(kind).is_empty() || self.none_of.contains(&kind)
    }

    /// Grows with everything of use that is found.
    pub fn size(&self) -> usize {
        let others = [
            self.none_of.len(),
            self.node_sets.len(),
            self.gres_confs.len(),
            self.moments.len(),
            self.zones.len(),
        ];
        self.records.iter().map(Vec::len).chain(others).sum::<usize>()
            + self.lost_includes.len()
            + self.topology_files.len()
            + self.rosters.len()
    }

    /// The source that begins as a snapshot does, with the configuration and then the nodes. What
    /// it lacks of the rest was lost, and not left out on purpose.
    pub fn snapshot(&self) -> Option<&'a str> {
        let printed = |kind| {
            self.of(kind).iter().filter(|record| record.form == Form::Scontrol).map(Record::place)
        };
        let nodes = printed(Kind::Node).next()?;
        printed(Kind::Config)
            .any(|config| config.shares_source_with(&nodes))
            .then_some(&nodes.source.name)
    }

    /// Counts what the hostlists would expand to, before any is expanded.
    pub fn check_hostlists(&self) -> Result<(), InputError> {
        let is_list = |field: &&Field<'_>| {
            matches!(field.key, "NodeName" | "Nodes" | "NodeList")
                && field.value.bytes().any(|byte| byte == b'[')
        };
        let records = self.records.par_iter().flatten();
        let lists: Vec<_> =
            records.flat_map_iter(|record| record.fields.iter().filter(is_list)).collect();
        let mut total = 0;
        for list in lists {
            // A list that is malformed is reported by whatever needs it.
            total += hostlist::count(&list.value).unwrap_or(0);
            if total > limits::NAMES_IN_LISTS {
                return Err(list.error(format!(
                    "the hostlists pass the limit of {} names in all",
                    limits::NAMES_IN_LISTS
                )));
            }
        }
        Ok(())
    }
}
