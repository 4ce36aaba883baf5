//! gres.conf, the only place that says which GPU is on which socket.

use std::collections::HashMap;

use itertools::Itertools;

use super::transcript::Line;
use crate::cluster::{CoreSet, GpuType, hostlist};
use crate::input::{InputError, values};

/// A line with `Name=gpu`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct GpuLine {
    pub kind: GpuType,
    pub count: usize,
    pub cores: Option<CoreSet>,
    pub linked: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct GresConf {
    lines: Vec<GpuLine>,
    /// Positions in `lines`, under each node's name, and under the empty name for lines that name no node.
    by_node: HashMap<String, Vec<usize>>,
    /// Whether `AutoDetect` is on, under the same names.
    detects: HashMap<String, bool>,
}

impl GresConf {
    /// The first copy that says anything counts.
    pub fn read(copies: &[Vec<Line<'_>>], notes: &mut Vec<String>) -> Result<Self, InputError> {
        let mut chosen: Option<(Self, &str)> = None;
        for lines in copies.iter().filter(|lines| !lines.is_empty()) {
            let (conf, origin) = (Self::from_lines(lines, notes)?, lines[0].0.name.as_str());
            match &chosen {
                None => chosen = Some((conf, origin)),
                Some((first, kept)) if *first != conf => {
                    notes.push(format!("{origin}: differs from the gres.conf in {kept}, which is the one used"))
                }
                Some(_) => {}
            }
        }
        Ok(chosen.map(|(conf, _)| conf).unwrap_or_default())
    }

    fn from_lines(lines: &[Line<'_>], notes: &mut Vec<String>) -> Result<Self, InputError> {
        let (mut conf, mut pending) = (Self::default(), String::new());
        for (position, &(source, number, text)) in lines.iter().enumerate() {
            let text = text.split('#').next().unwrap_or_default().trim_end();
            pending.push_str(text.trim_end_matches('\\'));
            if text.ends_with('\\') && position + 1 < lines.len() {
                continue;
            }
            let line = std::mem::take(&mut pending);
            if line.to_ascii_lowercase().starts_with("include") {
                notes.push(format!(
                    "{}:{}: the file that gres.conf includes here is not part of the state",
                    source.name,
                    number + 1
                ));
            } else {
                conf.add(&line).map_err(|cause| source.error_at(number, format!("gres.conf: {cause}")))?;
            }
        }
        Ok(conf)
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let pairs = line
            .split_whitespace()
            .map(|word| word.split_once('=').ok_or(format!("`{word}` is not of the form Key=Value")));
        let pairs: HashMap<String, &str> =
            pairs.map_ok(|(key, value)| (key.to_ascii_lowercase(), value.trim_matches('"'))).try_collect()?;
        let nodes = pairs.get("nodename").map_or(Ok(vec![String::new()]), |list| hostlist::expand(list))?;
        if let Some(method) = pairs.get("autodetect") {
            self.detects.extend(nodes.iter().map(|node| (node.clone(), !method.eq_ignore_ascii_case("off"))));
        }
        if !pairs.get("name").is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
            return Ok(());
        }
        let count = match (pairs.get("file").or(pairs.get("files")), pairs.get("count")) {
            (Some(files), _) => hostlist::expand(files)?.len(),
            (None, Some(count)) => values::count(count)?,
            (None, None) => 1,
        };
        for node in nodes {
            self.by_node.entry(node).or_default().push(self.lines.len());
        }
        self.lines.push(GpuLine {
            kind: GpuType(pairs.get("type").map(|kind| (*kind).to_owned())),
            count,
            cores: pairs.get("cores").or(pairs.get("cpus")).map(|cores| values::ids(cores)).transpose()?,
            linked: pairs.contains_key("links") || pairs.contains_key("link"),
        });
        Ok(())
    }

    pub fn lines_of(&self, node: &str) -> Vec<&GpuLine> {
        let positions = [node, ""].into_iter().filter_map(|name| self.by_node.get(name)).flatten();
        positions.sorted().map(|&position| &self.lines[position]).collect()
    }

    pub fn detects(&self, node: &str) -> bool {
        self.detects.get(node).or(self.detects.get("")).is_some_and(|&on| on)
    }
}
