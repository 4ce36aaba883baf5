//! The integer program that decides which requests go on which nodes, and the methods that solve
//! it. `docs/model.md` tells the same at length.
//!
//! # The program
//!
//! For a request `r` and a node `n`, the variables are:
//!
//! - `x[r,n]`, which is 1 if the request is on the node;
//! - `y[r,n,g]`, which is 1 if it takes GPU `g` there;
//! - `z[r,n,k]`, the number of cores that it takes of a group `k` of interchangeable cores;
//! - `t[r,a]`, which is 1 if it takes the GPU type and the span `a` on all its nodes.
//!
//! A request is on exactly its number of nodes, or on none if it is optional. A total has an `x`
//! for each number of GPUs that it could take of a node, and those numbers add up to it. On each
//! node it gets exactly its cores and GPUs, on the sockets that its affinity allows. Requests that
//! overlap in time share no core or GPU, and their memory fits at every instant. [`compact`] has
//! each of these constraints with its formula.
//!
//! The [`Goal`]s are minimised lexicographically: the optional requests that are left out, by
//! priority, then the request file's objectives, and then the tie-breaks.
//!
//! # The stages
//!
//! That *compact model* has a weak relaxation and much symmetry, so it is solved as it stands only
//! when it is small. [`patterns`] solves its Dantzig-Wolfe reformulation, in which a variable
//! counts the nodes of a class that take one set of requests. Each [`Stage`] runs only if those
//! before it have left a gap:
//!
//! 1. A greedy start places the hardest requests first, and is compared with a bound by counting.
//! 2. Column generation solves the master's linear relaxation, which gives a lower bound.
//! 3. Branch and price branches on GPU types, spans and optional requests.
//! 4. A dive rounds the counts of nodes at each leaf, which gives a placement.
//! 5. The integer master is a MIP over the patterns whose reduced costs leave them in question.
//! 6. The compact MIP takes over if the problem is still open and is small enough.
//!
//! `plan::place` then replays the placement on a model of the controller, turns what fails into
//! [`Cut`]s, and asks for a bound without them. `plan::check` goes over the result.
//!
//! # What an answer proves
//!
//! [`SolveResult::Infeasible`] and [`Assignment::bound`] hold for the problem that was asked, with
//! its cuts and its [`CoreSockets`]. A plan's `infeasible` and `optimal` rest only on solves with
//! no cut from a replay and with [`CoreSockets::AnySocket`]. The search for one goal stops at a gap
//! of [`limits::ACCEPTED_GAP`], or when its counted work runs out, and a plan with any gap left is
//! not called optimal. Limits are counts and not seconds, so the same input gives the same answer
//! unless the time limit strikes.

mod assignment;
mod closeness;
mod compact;
mod components;
mod goal;
mod highs;
mod limits;
mod patterns;
pub(crate) mod purchase;
mod stage;
mod symmetry;
#[cfg(test)]
mod tests;
pub(crate) mod waves;

use std::cell::LazyCell;
use std::collections::HashSet;

pub(crate) use assignment::{Assignment, Cut, Infeasible, NodeCost, SolveResult, Tenant};
pub(crate) use compact::{ModelFormat, export, is_too_large as is_too_large_for_compact};
pub(crate) use components::with_competitors;
pub(crate) use goal::{Goal, NamedScore, Score, SolveMode};
pub(crate) use patterns::{
    Catalogue, Fitter, SocketShare, WarmStart, fitting_nodes, precedence, shortage,
};
pub use stage::Solver;
pub(crate) use stage::{LogLevel, Stage, log};
pub(crate) use symmetry::EquivalentNodes;

use crate::deadline::Deadline;
use crate::request::{Affinity, Demand, Problem};
use crate::wording::counted;
use limits::ClassRows;

/// The sockets from which a request with GPUs may take cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CoreSockets {
    /// Any that the request's affinity allows. `infeasible` and `optimal` rest on this.
    AnySocket,
    /// Those that could supply its GPUs. The controller takes no others (rule `socket-fit`).
    OfferingSockets,
    /// Those that do supply them. Placeholders can force nearly every such pick.
    SupplyingSockets,
}

impl CoreSockets {
    /// Whether this rules out anything that the requests' own affinity allows.
    pub fn restricts(self, problem: &Problem<'_>) -> bool {
        let may_use_other_sockets = |Demand { shape, .. }: &Demand<'_>| match shape.affinity {
            _ if shape.whole_node || shape.gpus.is_none() => false,
            Affinity::OneSocket => false,
            Affinity::Local => shape.cores != shape.cores_per_gpu() * shape.gpu_count(),
            Affinity::Any | Affinity::PreferLocal => true,
        };
        self != Self::AnySocket && problem.demands.iter().any(may_use_other_sockets)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::AnySocket => "cores from any socket",
            Self::OfferingSockets => "cores from sockets with free GPUs",
            Self::SupplyingSockets => "cores from the GPUs' sockets",
        }
    }
}

/// How hard a search tries. Only the last depends on the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// It places what the start lacks, and improves nothing.
    Patch,
    /// It takes a fixed number of steps.
    Bounded,
    /// The same, and it leaves the optional requests and the objectives as the start has them.
    TieBreaks,
    /// It goes on until the deadline for as long as it has neither a placement nor a proof.
    Patient,
}

/// One problem to solve, and how to go about it.
#[derive(Clone, Copy)]
pub(crate) struct SolveRequest<'q> {
    pub problem: &'q Problem<'q>,
    pub mode: SolveMode,
    pub solver: Solver,
    pub core_sockets: CoreSockets,
    pub cuts: &'q [Cut],
    /// An earlier answer, of which as much is kept as costs nothing.
    pub start: Option<&'q Assignment>,
    /// What similar solves have shown, to which this one adds.
    pub warm_start: Option<&'q WarmStart>,
    pub effort: Effort,
    pub class_rows: ClassRows,
    pub deadline: Deadline,
    pub log_level: LogLevel,
}

impl<'q> SolveRequest<'q> {
    /// The problem as it is defined, with no cut and none of the controller's rules.
    pub fn new(problem: &'q Problem<'q>, mode: SolveMode, deadline: Deadline) -> Self {
        Self {
            problem,
            mode,
            solver: Solver::Auto,
            core_sockets: CoreSockets::AnySocket,
            cuts: &[],
            start: None,
            warm_start: None,
            effort: Effort::Patient,
            class_rows: limits::CLASS_ROWS,
            deadline,
            log_level: LogLevel::Debug,
        }
    }

    /// Runs the stages, and gives an answer for a replay to judge. A no and a bound are proofs. But
    /// the pattern model counts ids where the compact model names them, so on an irregular node its
    /// placement may not fit after all.
    pub fn propose(&self) -> SolveResult {
        if let Some(row) = self.problem.license_shortage() {
            log!(self.log_level, "counting: there are too few licences of {}", row.name);
            let demands = row.wanted.into_iter().map(|(demand, _)| demand).collect();
            return SolveResult::Infeasible(Infeasible { demands, proved_by: Stage::Counting });
        }
        match self.run_stages() {
            SolveResult::Placed(found)
                if self.mode == SolveMode::Best && self.effort != Effort::Patch =>
            {
                SolveResult::Placed(closeness::closest(self, found))
            }
            other => other,
        }
    }

    fn run_stages(&self) -> SolveResult {
        if self.deadline.has_passed() {
            log!(self.log_level, "limit: the time ran out before this solve");
            return SolveResult::Unknown;
        }
        if self.solver == Solver::Compact {
            return compact::solve(&Self { effort: Effort::Patient, ..*self });
        }
        match patterns::solve(self) {
            SolveResult::Unknown => compact::solve(self),
            SolveResult::Placed(found) if !found.is_proved() && self.effort != Effort::Patch => {
                match compact::solve(&Self { effort: Effort::Bounded, ..*self }) {
                    SolveResult::Placed(better) if better.is_proved() => {
                        SolveResult::Placed(better)
                    }
                    _ => SolveResult::Placed(found),
                }
            }
            settled => settled,
        }
    }

    /// Gives an answer that holds id by id, for callers that replay nothing.
    pub fn solve(&self) -> SolveResult {
        match self.solver {
            Solver::Auto => self.propose_and_confirm(),
            Solver::Compact => self.propose(),
        }
    }

    /// Has the compact model confirm each irregular node of a proposal on its own. A node that
    /// fails becomes a cut, and the problem is solved again.
    fn propose_and_confirm(&self) -> SolveResult {
        let wants_only_bound = self.mode == SolveMode::Bound;
        let equivalent = LazyCell::new(|| EquivalentNodes::of(self.problem));
        let catalogue = Catalogue::new(self.problem, self.mode, self.core_sockets);
        let mut fitter = Fitter::new(&catalogue);
        let mut cuts = self.cuts.to_vec();
        let mut confirmed = HashSet::new();
        let mut previous = None::<Assignment>;
        loop {
            let proposal = match &previous {
                None => self.propose(),
                Some(previous) => SolveRequest {
                    cuts: &cuts,
                    start: Some(previous),
                    log_level: LogLevel::Debug,
                    ..*self
                }
                .propose()
                // The proof now needs the cuts, which only the compact model could give.
                .resting_on(Stage::CompactMip),
            };
            let assignment = match proposal {
                SolveResult::Placed(assignment) => assignment,
                // A bound from fewer cuts still holds.
                SolveResult::Unknown if wants_only_bound => {
                    return previous.map_or(SolveResult::Unknown, SolveResult::Placed);
                }
                unplaced => return unplaced,
            };

            // A bound that is met needs no more, and one on a large problem is not worth the wait.
            let bound = &assignment.bound[..];
            let is_met = self.start.is_some_and(|start| start.score[..bound.len()] <= *bound);
            let is_large = confirmed.len() + assignment.nodes.len() > limits::MAX_CONFIRMED_NODES;
            if wants_only_bound && (is_met || is_large) {
                return SolveResult::Placed(assignment);
            }

            let cuts_before = cuts.len();
            for (&node, (tenants, expected)) in &assignment.nodes {
                let is_sure = fitter.fits(node, tenants) == Some(true);
                if is_sure || !confirmed.insert((equivalent.to(node)[0], tenants.clone())) {
                    continue;
                }
                let cost = match compact::on_node(self, node, tenants) {
                    SolveResult::Placed(alone) if alone.is_proved() => Some(alone.nodes[&node].1),
                    SolveResult::Infeasible(_) => None,
                    _ if wants_only_bound => continue,
                    _ => return SolveResult::Unknown,
                };
                if cost.is_none_or(|cost| cost > *expected) {
                    let nodes = equivalent.to(node).to_vec();
                    cuts.push(Cut { nodes, tenants: tenants.clone(), cost });
                }
            }
            if cuts.len() == cuts_before {
                return SolveResult::Placed(assignment);
            }
            let level = if previous.is_none() { self.log_level } else { LogLevel::Debug };
            let added = counted(cuts.len() - cuts_before, "cut");
            log!(level, "compact MIP: irregular nodes, each solved alone, give {added}");
            previous = Some(assignment);
        }
    }
}
