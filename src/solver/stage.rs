//! Which method answers, and how that is shown in the log and in the JSON.

use serde::Serialize;

/// Which program answers a plan. Either way the plan is replayed and checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Solver {
    /// Branch and price over sets of requests that fit one node, which scales to large clusters.
    #[default]
    Auto,
    /// The program with a variable for each GPU, on HiGHS alone. It is a cross-check for small
    /// inputs, and answers unknown for large ones.
    Compact,
}

/// A method that finds a placement or proves a bound, in the order in which they are tried. An
/// answer that needed several is credited to the last of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stage {
    /// Arithmetic on what the nodes have, with no search. It only proves.
    #[default]
    Counting,
    /// The hardest request first, each where it costs least. It only finds.
    Greedy,
    /// The linear relaxation of the master, at the root of the tree.
    ColumnGeneration,
    /// The same below the root.
    BranchAndPrice,
    /// Rounding a fractional solution step by step. It only finds.
    Dive,
    /// The master in whole numbers, on HiGHS.
    IntegerMaster,
    /// The compact model, on HiGHS.
    CompactMip,
}

impl Stage {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Counting => "counting",
            Self::Greedy => "greedy start",
            Self::ColumnGeneration => "column generation",
            Self::BranchAndPrice => "branch and price",
            Self::Dive => "dive",
            Self::IntegerMaster => "integer master",
            Self::CompactMip => "compact MIP",
        }
    }
}

/// The same code makes the one plan that the user asked for, and the thousands of inner solves of a
/// conflict search or a study. Only the first belongs in the log of a single `-v`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogLevel {
    Info,
    Debug,
}

/// Logs at a [`LogLevel`]. The macros of `tracing` need their level at compile time.
macro_rules! log {
    ($level:expr, $($message:tt)+) => {
        match $level {
            $crate::solver::LogLevel::Info => tracing::info!($($message)+),
            $crate::solver::LogLevel::Debug => tracing::debug!($($message)+),
        }
    };
}

pub(crate) use log;
