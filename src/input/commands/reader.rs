//! What the readers of all commands share: the faults found so far, and Slurm's ways with words.

use crate::cluster::{Clock, Cluster, NodeId, Rule, Warning, hostlist};
use crate::command::{Change, Rejection};
use crate::input::{names, values};

/// How the errors of one command begin and end.
#[derive(Clone, Copy)]
pub(super) struct Verb {
    pub failed: &'static str,
    pub nothing_done: &'static str,
}

impl Verb {
    pub fn by_scontrol(self, text: &str) -> String {
        format!("scontrol: error: {text}.  {}", self.nothing_done)
    }
}

pub(super) struct Reader<'a> {
    pub cluster: &'a Cluster,
    /// The caller's, which `TZ=` can set apart from the cluster's (rule `time-is-client-local`).
    pub clock: Clock,
    pub faults: Vec<Rejection>,
    /// False once a fault has left it unclear what was meant.
    pub understood: bool,
    /// Set where the state does not show whether Slurm can read the line.
    pub doubt: Option<Warning>,
}

/// `Key=Value`, `Key+=Value` or `Key-=Value`.
pub(super) fn key_and_value(word: &str) -> Option<(&str, Change, &str)> {
    let (key, value) = word.split_once('=')?;
    Some(match (key.strip_suffix('+'), key.strip_suffix('-')) {
        (Some(key), _) => (key, Change::Add, value),
        (_, Some(key)) => (key, Change::Remove, value),
        _ => (key, Change::Set, value),
    })
}

/// Whether `typed` is `full` in any letter case, or its start with at least `least` letters.
pub(super) fn abbreviates(typed: &str, full: &str, least: usize) -> bool {
    typed.len() >= least.min(full.len())
        && full.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed))
}

impl Reader<'_> {
    /// Records a fault whose meaning is plain, so that reading goes on with that.
    pub fn mend(&mut self, error: impl Into<String>, rule: Rule, message: impl Into<String>) {
        self.faults.push(Rejection { error: error.into(), cause: rule.says(message) });
    }

    /// Records a fault that leaves it unclear what was meant.
    pub fn reject(&mut self, error: impl Into<String>, rule: Rule, message: impl Into<String>) {
        self.mend(error, rule, message);
        self.understood = false;
    }

    pub fn nodes(&mut self, list: &str, error: &str) -> Vec<NodeId> {
        let find = |name: &String| names::node(self.cluster, name);
        let listed = hostlist::expand(list)
            .map_err(|cause| format!("`{list}` is not a list of nodes: {cause}"));
        let may_be_future = self.cluster.settings.may_have_future_nodes
            && listed.is_ok()
            && list.is_ascii()
            && !list.starts_with(['+', '-']);
        let mut found: Vec<NodeId> =
            listed.and_then(|listed| listed.iter().map(find).collect()).unwrap_or_else(|cause| {
                if may_be_future {
                    self.doubt = Some(Rule::UnknownName.says(format!(
                        "{cause}. Slurm refuses the name unless that node is in the state FUTURE, \
                         which only `scontrol --future show nodes` lists."
                    )));
                } else {
                    self.reject(error, Rule::UnknownName, cause);
                }
                Vec::new()
            });
        found.sort();
        found.dedup();
        found
    }

    pub fn check_partition(&mut self, name: &str, error: &str) {
        if let Err(cause) = names::partition(self.cluster, name) {
            self.reject(error, Rule::UnknownName, cause);
        }
    }

    pub fn check_reservation(&mut self, name: &str, error: &str) {
        if let Err(cause) = names::reservation(self.cluster, name) {
            self.reject(error, Rule::UnknownName, cause);
        }
    }

    /// A count as Slurm reads it, where `k` and `m` multiply.
    pub fn count(text: &str) -> Option<usize> {
        let factor = [(['k', 'K'], 1 << 10), (['m', 'M'], 1 << 20)]
            .into_iter()
            .find_map(|(unit, factor)| Some((text.strip_suffix(unit)?, factor)));
        let (digits, factor) = factor.unwrap_or((text, 1));
        values::count(&values::count(digits).ok()?.checked_mul(factor)?.to_string()).ok()
    }
}
