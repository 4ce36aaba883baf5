//! The value of `TRES=` and `TRESPerNode=`.

use super::reader::Reader;
use crate::cluster::{GpuCount, GpuType, Gres, Rule};
use crate::command::{Spelling, Tres};
use crate::input::error::suggestion;
use crate::input::values;

pub(super) const INVALID: &str = "Invalid Trackable RESource (TRES) specification";

impl Reader<'_> {
    /// `failed` is how the controller's errors begin for this command.
    pub(super) fn tres(&mut self, text: &str, spelling: Spelling, failed: &str) -> Tres {
        let mut tres = Tres::new(spelling);
        let error = format!("{failed}{INVALID}");
        let faults = self.faults.len();
        for entry in text.split(',').filter(|entry| !entry.is_empty()) {
            let counted = entry.rsplit_once(['=', ':']).filter(|(_, amount)| {
                entry.contains('=')
                    || Gres::parse_count(amount).is_some()
                    || values::memory(amount).is_ok()
            });
            let (name, amount) = counted.unwrap_or((entry, "1"));
            let lower = name.to_ascii_lowercase();
            let count = Self::count(amount);
            let gpu = ["gres/gpu", "gres:gpu", "gpu"].into_iter().find(|start| {
                lower.split_at_checked(start.len()).is_some_and(|(head, tail)| {
                    head == *start && (tail.is_empty() || tail.starts_with(':'))
                })
            });
            let is_gres = gpu.is_some() || lower.starts_with("gres/");
            let is_beyond = is_gres || lower == "mem";
            if !self.cluster.release.reserves_gpus()
                && !is_beyond
                && lower.contains('/')
                && !self.cluster.settings.tracks_tres(name)
            {
                let error = format!("scontrol: error: couldn't identify configured TRES '{name}'");
                self.reject(
                    error,
                    Rule::UnknownName,
                    format!("`{name}` is not in AccountingStorageTRES"),
                );
                continue;
            } else if !self.cluster.release.reserves_gpus() && is_beyond {
                self.beyond_old_release(entry, name);
                continue;
            }
            match (lower.as_str(), gpu, count) {
                ("mem", ..) if values::memory(amount).is_ok() => {
                    tres.memory = values::memory(amount).ok().filter(|size| size.0 > 0)
                }
                ("cpu", _, Some(count)) => tres.cores = Some(count).filter(|&count| count > 0),
                ("node", _, Some(count)) => tres.nodes = Some(count).filter(|&count| count > 0),
                (_, Some(_), Some(0)) => tres.idle.push(entry.to_owned()),
                // The controller checks the name in any letter case, and then looks only for the
                // lower one.
                (_, Some("gres/gpu"), Some(_)) if !name.starts_with("gres/") => {
                    tres.idle.push(entry.to_owned());
                    tres.has_miscased_gpus = true;
                }
                (_, Some(start), Some(count)) => {
                    let kind = GpuType(name[start.len()..].strip_prefix(':').map(str::to_owned));
                    if start != "gres/gpu" {
                        self.mend(
                            &error,
                            Rule::InvalidCommand,
                            format!("`{entry}` must be written {}={count}", kind.tres()),
                        );
                    }
                    self.check_tracked(&kind, &error);
                    tres.gpus.retain(|other| other.kind != kind);
                    tres.gpus.push(GpuCount { kind, count });
                }
                (_, None, _) if is_gres && Gres::parse_count(amount).is_some() => {
                    if !self.cluster.settings.tracks_tres(name) {
                        let message = format!("`{name}` is not in AccountingStorageTRES");
                        self.reject(&error, Rule::TrialJob, message);
                    }
                    tres.gres.extend(Gres::parse(entry).filter(|gres| gres.count > 0));
                }
                (.., Some(_)) if self.cluster.settings.tracked.contains(&lower) => {
                    tres.others.push(entry.to_owned())
                }
                (.., Some(_)) => self.reject(
                    &error,
                    Rule::TrialJob,
                    format!("`{name}` is not in AccountingStorageTRES"),
                ),
                _ => self.reject(
                    &error,
                    Rule::InvalidCommand,
                    format!("`{entry}` does not end in a number"),
                ),
            }
        }
        if tres.entries().is_empty() && self.faults.len() == faults && !tres.has_miscased_gpus {
            let message = format!(
                "`{}={text}` asks for nothing, since a count of 0 is read past",
                tres.key()
            );
            self.reject(&error, Rule::NothingMeansAll, message);
        }
        tres
    }

    fn beyond_old_release(&mut self, entry: &str, name: &str) {
        let error = if !entry.contains('=') {
            format!("invalid TRES '{entry}'")
        } else if self.cluster.settings.tracked.contains(&name.to_lowercase()) {
            format!("TRES type '{name}' not supported with reservations")
        } else {
            format!("couldn't identify configured TRES '{name}'")
        };
        let message = format!(
            "Slurm {} reserves only nodes and cores, so not `{entry}`; GPUs come with 23.11",
            self.cluster.release
        );
        self.mend(format!("scontrol: error: {error}"), Rule::CoresOnly, message);
    }

    fn check_tracked(&mut self, kind: &GpuType, error: &str) {
        let known = self
            .cluster
            .nodes
            .iter()
            .flat_map(|node| &node.gpus)
            .filter_map(|gpu| gpu.kind.0.as_deref());
        let known: std::collections::BTreeSet<&str> = known.collect();
        match kind.0.as_deref().filter(|name| !known.contains(name)) {
            _ if self.cluster.settings.tracks(kind) => {}
            Some(name) => self.reject(
                error,
                Rule::UnknownName,
                format!("no node has GPUs of type `{name}`{}", suggestion(name, known)),
            ),
            None => {
                let message = format!(
                    "{} cannot be reserved until it is added to AccountingStorageTRES",
                    kind.tres()
                );
                self.reject(error, Rule::TrialJob, message);
            }
        }
    }
}
