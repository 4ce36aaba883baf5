//! gres.conf and the output of `slurmd -G`, the only places that say which GPU is on which socket.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;

use super::gres;
use super::record::{Field, Form, Place, Record};
use crate::cluster::{CoreSet, GpuType, hostlist};
use crate::input::{InputError, limits, values};

/// A line with `Name=gpu`.
#[derive(Clone)]
pub(super) struct GpuLine<'a> {
    pub kind: GpuType,
    pub count: usize,
    pub cores: Option<CoreSet>,
    /// `Links=`, in which the GPU's own place has -1.
    pub links: Option<Vec<i32>>,
    /// `File=`, which is a hostlist.
    pub files: String,
    pub place: Place<'a>,
}

/// A line with `Name=shard` or `Name=mps`, and `File=`.
pub(super) struct ShardLine {
    pub files: String,
    /// For each of the files.
    pub count: usize,
}

pub(super) struct GresConf<'a> {
    pub place: Place<'a>,
    /// For `slurmd -G`, the words that may name the node that it ran on.
    pub hosts: Option<Vec<String>>,
    /// For `slurmd -G`, the device files so far.
    devices: Vec<String>,
    lines: Vec<GpuLine<'a>>,
    /// Every statement of a real gres.conf, whatever resource it is about.
    statements: Vec<Record<'a>>,
    /// Under each `NodeName=` as it is written, and under the empty name for lines that have none.
    scopes: IndexMap<String, Scope>,
}

#[derive(Default)]
struct Scope {
    /// Positions in `lines`.
    lines: Vec<usize>,
    shards: Vec<ShardLine>,
    detects: Option<bool>,
}

impl<'a> GresConf<'a> {
    pub fn file(place: Place<'a>) -> Self {
        Self {
            place,
            hosts: None,
            devices: Vec::new(),
            lines: Vec::new(),
            statements: Vec::new(),
            scopes: IndexMap::new(),
        }
    }

    pub fn detected(place: Place<'a>, hosts: Vec<String>) -> Self {
        Self { hosts: Some(hosts), ..Self::file(place) }
    }

    /// What follows `Gres Name=` in a line of `slurmd -G`.
    pub fn add_device(&mut self, text: &'a str, place: Place<'a>) -> Result<(), InputError> {
        let mut words = text.split_whitespace();
        let name = Field { key: "Name", value: words.next().unwrap_or_default().into(), place };
        let mut line = Record { form: Form::Conf, fields: vec![name] };
        let pairs = words
            .filter_map(|word| word.split_once('='))
            .filter(|(_, value)| *value != "(null)")
            .collect_vec();
        let value = |key: &str| pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1);
        ["Type", "Count", "Cores", "Links"]
            .into_iter()
            .for_each(|key| line.add_some(key, value(key)));
        // With `-v`, slurmd also prints slurm.conf's totals, which have no file, and can print a
        // device twice.
        let device = value("File").filter(|file| {
            line.name().value == "gpu" && !self.devices.iter().any(|seen| seen == file)
        });
        let Some(device) = device.filter(|_| self.devices.len() < limits::GPUS_PER_NODE) else {
            return Ok(());
        };
        self.devices.push(device.to_owned());
        self.add(line)
    }

    pub fn add_statement(&mut self, statement: Record<'a>) -> Result<(), InputError> {
        self.statements.push(statement.clone());
        self.add(statement)
    }

    pub fn add(&mut self, line: Record<'a>) -> Result<(), InputError> {
        let parsed = |key: &str, read: fn(&str) -> Result<usize, String>| {
            line.find(key).map(|field| field.parse(read)).transpose()
        };
        parsed("NodeName", hostlist::count)?;
        let scope =
            self.scopes.entry(line.value("NodeName").unwrap_or_default().to_owned()).or_default();
        scope.detects = line
            .value("AutoDetect")
            .map(|method| !method.eq_ignore_ascii_case("off"))
            .or(scope.detects);
        if line.find("Name").or(line.find("AutoDetect")).is_none() {
            return Err(line.place().error("gres.conf: this line has no Name="));
        }
        let name = line.value("Name").unwrap_or_default().to_ascii_lowercase();
        if !["gpu", "shard", "mps"].contains(&name.as_str()) {
            return Ok(());
        }
        let files = parsed("File", hostlist::count)?.or(parsed("Files", hostlist::count)?);
        let paths = line.value("File").or(line.value("Files")).unwrap_or_default().to_owned();
        if name != "gpu" {
            let total = parsed("Count", gres::amount)?;
            let files = files.filter(|files| (1..=limits::GPUS_PER_NODE).contains(files));
            scope.shards.extend(
                files
                    .map(|files| ShardLine { files: paths, count: total.unwrap_or(files) / files }),
            );
            return Ok(());
        }
        let cores = line.find("Cores").or(line.find("CPUs"));
        let cores = cores.map(|field| {
            values::ids(&field.value)
                .map_err(|cause| field.place.error(format!("gres.conf: {cause}")))
        });
        scope.lines.push(self.lines.len());
        self.lines.push(GpuLine {
            kind: GpuType(line.value("Type").map(str::to_owned)),
            count: files.or(parsed("Count", values::count)?).unwrap_or(1),
            cores: cores.transpose()?,
            // slurmd ignores a list that it cannot read.
            links: line.value("Links").or(line.value("Link")).map(|list| {
                list.split(',').map(|links| links.trim().parse()).try_collect().unwrap_or_default()
            }),
            files: paths,
            place: line.place(),
        });
        Ok(())
    }

    pub fn by_node(&self) -> Result<ByNode<'_, 'a>, InputError> {
        if self.scopes.keys().map(|list| hostlist::count(list).unwrap_or(0)).sum::<usize>()
            > limits::NAMES_IN_LISTS / 10
        {
            return Err(self.place.error(format!(
                "gres.conf passes the limit of {} node names in all",
                limits::NAMES_IN_LISTS / 10
            )));
        }
        let mut scopes: HashMap<String, Vec<&Scope>> = HashMap::new();
        for (list, scope) in &self.scopes {
            let names = if list.is_empty() {
                vec![String::new()]
            } else {
                hostlist::expand(list).unwrap_or_default()
            };
            names.into_iter().for_each(|name| scopes.entry(name).or_default().push(scope));
        }
        Ok(ByNode { conf: self, scopes })
    }

    /// Each statement on one line and without comments, with the values that `value` gives its
    /// fields.
    pub fn statements(&self, mut value: impl FnMut(&Field<'_>) -> String) -> Vec<String> {
        let mut line = |fields: &[Field<'_>]| {
            fields.iter().map(|field| format!("{}={}", field.key, value(field))).join(" ")
        };
        self.statements.iter().map(|statement| line(&statement.fields)).collect()
    }
}

pub(super) struct ByNode<'c, 'a> {
    pub conf: &'c GresConf<'a>,
    scopes: HashMap<String, Vec<&'c Scope>>,
}

impl<'c, 'a> ByNode<'c, 'a> {
    /// The node's own scopes, and then those for every node.
    fn scopes_of(&self, node: &str) -> impl Iterator<Item = &'c Scope> {
        [node, ""].into_iter().filter_map(|name| self.scopes.get(name)).flatten().copied()
    }

    pub fn lines_of(&self, node: &str) -> Vec<&'c GpuLine<'a>> {
        self.scopes_of(node)
            .flat_map(|scope| &scope.lines)
            .sorted()
            .map(|&position| &self.conf.lines[position])
            .collect()
    }

    pub fn shards_of(&self, node: &str) -> Vec<&'c ShardLine> {
        self.scopes_of(node).flat_map(|scope| &scope.shards).collect()
    }

    pub fn detects(&self, node: &str) -> Option<bool> {
        self.scopes_of(node).find_map(|scope| scope.detects)
    }
}
