//! Counts how often an explanation agrees with what a real controller did.

use std::fmt;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{expand, numbers, strings};

#[derive(Default)]
pub struct Score {
    cases: usize,
    refused: usize,
    unknown: usize,
    wrong: usize,
    wrong_words: usize,
    /// Of the accepted: how many there were and how many came out right, with named nodes and
    /// without.
    named: (usize, usize),
    chosen: (usize, usize),
}

impl Score {
    /// `real` has the form of a line of `cases.jsonl`. Returns what differs, if anything.
    pub fn add(&mut self, real: &Value, said: &Value) -> Option<&'static str> {
        let accepted = real["accepted"] == true;
        self.cases += 1;
        self.refused += usize::from(!accepted);
        let holds_match =
            said["verdict"] == "accepted" && accepted && same_holds(&real["holds"], &said["holds"]);
        if accepted {
            let (all, right) = if real["command"].as_str().unwrap().contains(" Nodes=") {
                &mut self.named
            } else {
                &mut self.chosen
            };
            *all += 1;
            *right += usize::from(holds_match);
        }
        let (count, difference) = match said["verdict"].as_str().unwrap() {
            "unknown" => (&mut self.unknown, "unknown"),
            verdict if (verdict == "accepted") != accepted => (&mut self.wrong, "verdict"),
            "refused"
                if !real["error"].as_str().unwrap().contains(said["error"].as_str().unwrap()) =>
            {
                (&mut self.wrong_words, "error")
            }
            _ => return (accepted && !holds_match).then_some("holds"),
        };
        *count += 1;
        Some(difference)
    }

    /// With `unknown` counted as wrong.
    pub fn verdicts(&self) -> f64 {
        percent(self.cases - self.unknown - self.wrong, self.cases)
    }

    /// A short run is allowed two misses, since which of its jobs start depends on timing.
    pub fn meets(&self, verdicts: f64, named_holds: f64) -> bool {
        (self.verdicts() >= verdicts || self.unknown + self.wrong <= 2)
            && (self.named_holds() >= named_holds || self.named.0 - self.named.1 <= 2)
    }

    pub fn named_holds(&self) -> f64 {
        percent(self.named.1, self.named.0)
    }
}

fn percent(part: usize, all: usize) -> f64 {
    100.0 * part as f64 / all.max(1) as f64
}

/// Slurm can leave ids out (rule `core-ids-incomplete`), so those that it prints have to be among
/// ours.
fn same_holds(real: &Value, said: &Value) -> bool {
    let has_ids = |(node, ids): (&String, &Value)| {
        expand(ids.as_str().unwrap()).iter().all(|id| numbers(&said["core_ids"][node]).contains(id))
    };
    strings(&real["nodes"]).iter().sorted().eq(strings(&said["nodes"]).iter().sorted())
        && real["cores"] == said["cores"]
        && (real["gpus"] == said["gpus"]
            || (real["gpus"].is_null() && (said["gpus"] == 0 || said["whole_nodes"] == true)))
        && real["core_ids"].as_object().unwrap().iter().all(has_ids)
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cases, refused, unknown, wrong, wrong_words, named, chosen } = self;
        write!(
            f,
            "{cases} commands, {refused} refused; verdicts {:.1}% ({unknown} unknown, {wrong} \
             wrong); ",
            self.verdicts()
        )?;
        write!(
            f,
            "{wrong_words} other errors; holds {:.1}% of {} named, ",
            self.named_holds(),
            named.0
        )?;
        write!(f, "{:.1}% of {} chosen", percent(chosen.1, chosen.0), chosen.0)
    }
}
