//! What the sources of a state left open or disagreed on. Every result repeats these.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum GapStatus {
    /// The state does not say, and a likely value stands in.
    Assumed,
    /// The state does not say, and nothing stands in.
    Missing,
    /// The state says two things.
    Conflicting,
}

/// `docs/rules.md` describes each, under the name that it is serialised as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Topic {
    Accounting,
    AffinityAssumed,
    ConflictingSources,
    GresAffinity,
    Hardware,
    Ignored,
    JobIds,
    Jobs,
    NodeStates,
    Partitions,
    PrivateDataHides,
    Release,
    Reservations,
    Settings,
    Stale,
    Time,
    TimeZone,
    Topology,
    TotalsDisagree,
    Truncated,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct StateGap {
    #[serde(rename = "rule")]
    pub topic: Topic,
    #[serde(rename = "status")]
    pub status: GapStatus,
    pub message: String,
    /// The command whose output settles it.
    pub command: Option<&'static str>,
}

impl fmt::Display for StateGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.command.map_or(Ok(()), |command| write!(f, "; add the output of `{command}`"))
    }
}

impl StateGap {
    /// With its topic in brackets, as a warning is cited with its rule.
    pub fn cited(&self) -> String {
        format!("{self} [{}]", serde_json::json!(self.topic).as_str().unwrap_or_default())
    }
}
