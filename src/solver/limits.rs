//! How much searching a solve gets. These are counts and not seconds, so that the same input gives
//! the same answer on any machine. Reaching one can leave a gap or an unknown, but never a wrong
//! answer.
//!
//! A *step* is one move of a packing or pricing search. *Work* is an estimate from steps and
//! simplex iterations, scaled so that a unit takes about a microsecond.

// The problem as a whole.

/// With more placements than this, ranks get no solve of their own, since they only break ties.
/// They then order the nodes that are otherwise equal.
pub(super) const MAX_RANKED_PLACEMENTS: usize = 200;

/// How many nodes may be confirmed one by one just to tighten a bound, since each takes a MIP.
pub(super) const MAX_CONFIRMED_NODES: usize = 100;

/// HiGHS overshoots its time limit by about a fifth, and what it has found is of use only if it
/// comes back in time for the replay.
pub(super) const MIP_SHARE_OF_TIME_LEFT: f64 = 0.7;

/// On up to this many nodes, a plan tells nodes apart by all that they have left, since it prefers
/// the tightest. On more, fewer classes are worth more than that.
pub(super) const MAX_NODES_KEPT_APART: usize = 64;

/// With more classes than this, adding up GPUs is tried as a proof before any linear program. With
/// fewer that saves nothing, and the program's prices point more closely at the conflict.
pub(super) const MIN_CLASSES_FOR_COUNTING: usize = 30;

/// Only this many requests, from the top of the file, are drawn to closer nodes by default, and
/// each among this many switches or blocks. Each pair of them is an alternative with a row of its
/// own.
pub(super) const MAX_DEMANDS_DRAWN_CLOSER: usize = 20;
pub(super) const MAX_CLOSER_SPANS: usize = 600;

// One node.

/// The steps of one packing within a solve. A node with few requests takes a small part of this.
pub(super) const MAX_PACKING_STEPS: usize = 1500;

/// The steps of a packing for the replay, which looks this closely at few nodes.
pub(super) const MAX_FITTER_STEPS: usize = 50_000;

/// The ways to share out stranded GPUs multiply with the sockets, so only this many are tried.
pub(super) const MAX_STRANDING_CHOICES: usize = 100;

/// The steps in which a class must list all its patterns. Otherwise it is cheaper to search for
/// its best pattern in each round of pricing.
pub(super) const MAX_LISTING_STEPS_PER_CLASS: usize = 1000;

/// A search from a similar solve's placement takes few rounds. With more demands and classes than
/// these, listing would take longer than all of them.
pub(super) const MAX_DEMANDS_LISTED_WHEN_WARM: usize = 60;
pub(super) const MAX_CLASSES_LISTED_WHEN_WARM: usize = 200;

// The greedy start.

/// So many totals are taken out and placed again, since each takes a pass over all nodes.
pub(super) const MAX_DEMANDS_PLACED_AGAIN: usize = 20;

// Pricing.

/// The steps of one class's pricing at first, since early dual prices are not worth more.
pub(super) const FIRST_PRICING_STEPS: usize = 300;

/// They grow up to this once few steps find little, because the bound needs the very best pattern.
pub(super) const MAX_PRICING_STEPS: usize = 200_000;

/// A dive needs good patterns and no bound, so its pricing stays shallow.
pub(super) const MAX_DIVE_PRICING_STEPS: usize = 1200;

/// The steps for each class when the prices of an earlier solve are tried as a proof. Beyond this,
/// column generation of its own is quicker.
pub(super) const MAX_WARM_PROOF_STEPS: usize = 1200;

/// The steps for each class when nodes are valued for a purchase. If they run out, a node's worth
/// is overstated, which only weakens the result.
pub(super) const MAX_SHORTAGE_STEPS: usize = 20_000;

// The master's linear program.

/// Up to how many classes the master is one linear program with a row for each. With more, the
/// simplex method gets slow and sifting is quicker, and sooner so if the other rows are few.
#[derive(Clone, Copy)]
pub(crate) struct ClassRows {
    pub per_alternative: usize,
    pub at_least: usize,
    pub at_most: usize,
}

pub(super) const CLASS_ROWS: ClassRows =
    ClassRows { per_alternative: 8, at_least: 150, at_most: 300 };

/// `lost-capacity` needs exact dual prices. With those of sifting, a hundred requests took four
/// times as long and still had no bound.
pub(super) const CLASS_ROWS_FOR_A_FINE_GOAL: usize = 1500;

/// Sifting stops once this share is left of what its patterns could gain at first, since new
/// patterns are about to change the prices anyway.
pub(super) const SIFTING_GAP: f64 = 0.03;

/// Sifting also stops after this many passes, since its last ones gain very little.
pub(super) const MAX_SIFTING_PASSES: usize = 40;

// Branch and price, for one goal of one component.

/// A gap of this share of the bound is not worth more search. Goals are whole numbers, so below a
/// bound of 500 this accepts no gap at all.
pub(super) const ACCEPTED_GAP: f64 = 0.002;

/// Column generation ends with many rounds that gain little, so it stops this near to its value.
pub(super) const COLUMN_GENERATION_GAP: f64 = ACCEPTED_GAP / 4.0;

/// With more classes than this, each round of pricing takes a good part of a second. A solve whose
/// bound proves nothing then stops once few classes have a better pattern, and seeks no tie-break.
pub(super) const MAX_CLASSES_SEARCHED_FULLY: usize = 3000;

/// Few is one class in this many.
pub(super) const TAILING_OFF_ONE_IN: usize = 8;

/// Beyond this many nodes of the tree, the integer master is likelier to close the gap.
pub(super) const MAX_TREE_NODES: usize = 1000;

/// With more leaves still open than this, one integer master for the root is quicker than one for
/// each.
pub(super) const MAX_OPEN_LEAVES: usize = 8;

/// How many counts a dive tries to round up before it accepts a worse value. Each takes a solve.
pub(super) const MAX_ROUNDING_CANDIDATES: usize = 3;

/// A dive for `lost-capacity` never keeps its value to the last part, so it tries one count, and
/// prices this often if that costs more than the accepted gap.
pub(super) const MAX_ROUNDS_IN_A_FINE_DIVE: usize = 2;

/// A patch may move this many nodes besides those that have a cut.
pub(super) const NODES_MOVED_BY_A_PATCH: usize = 200;

/// A fresh solve is as quick unless it would move this many times as many.
pub(super) const MIN_NODES_PER_MOVED_NODE: usize = 3;

/// The rounds of pricing for those nodes, after which little is left to gain.
pub(super) const MAX_PATCH_ROUNDS: usize = 5;

/// The limits that depend on how much a goal matters.
pub(super) struct GoalLimits {
    /// The work after which no further branch is opened.
    pub max_work: usize,
    /// The work after which a dive ends. It is more, since the rest is of little use without it.
    pub max_work_in_dive: usize,
    /// With more patterns than this, the integer master rarely finishes.
    pub max_integer_columns: usize,
}

/// The relaxation can spread a total over all its spans, so with more than this many its bound is
/// weak, and a long search seldom closes the gap of a node or two.
pub(super) const MAX_SPANS_SEARCHED_FULLY: usize = 6;

impl GoalLimits {
    /// For a component with such a total, once it has a placement.
    pub fn hurried(self) -> Self {
        Self { max_work: self.max_work / 8, max_work_in_dive: self.max_work_in_dive / 8, ..self }
    }
}

/// For a placement at all, for optional requests and for objectives.
pub(super) const MAIN_GOAL: GoalLimits =
    GoalLimits { max_work: 3_000_000, max_work_in_dive: 4_500_000, max_integer_columns: 2500 };

/// A bound needs the very best pattern of each of thousands of classes, or it is far too low.
pub(super) const VAST_BOUND: GoalLimits = GoalLimits { max_work: 6_000_000, ..MAIN_GOAL };

/// A tie-break has no bearing on whether a plan is optimal, so it gets less.
pub(super) const TIE_BREAK: GoalLimits =
    GoalLimits { max_work: 700_000, max_work_in_dive: 1_050_000, max_integer_columns: 300 };

/// With more demands than this, `lost-capacity` gets a quick dive and no integer master that could
/// prove nothing, which for forty requests took ten times as long as the rest of the plan. A limit
/// in thousandths leaves the later goals little to gain, so they get only a tie-break's limits.
pub(super) const MAX_DEMANDS_FOR_A_FINE_GOAL: usize = 12;

/// Its integer master can take seconds even with a few hundred patterns.
pub(super) const FINE_GOAL: GoalLimits = GoalLimits { max_integer_columns: 300, ..MAIN_GOAL };

/// With more pairs of a demand and a class than this, the later goals get no search past its gap.
pub(super) const MAX_PAIRS_SEARCHED_PAST_A_FINE_GAP: usize = 2000;

// The integer master.

/// The steps that may go into listing every pattern of a component, without which the integer
/// master can improve a placement but prove nothing.
pub(super) const MAX_LISTING_STEPS: usize = 400_000;

/// HiGHS closes most of these programs near the root, or else not for a long time.
pub(super) const MAX_INTEGER_MASTER_BRANCHES: i32 = 300;

/// An integer master that can prove nothing is not worth solving for a placement within this
/// factor of the bound.
pub(super) const CLOSE_ENOUGH_WITHOUT_PROOF: f64 = 1.015;

// The compact MIP.

pub(super) struct CompactLimits {
    /// The pairs of a request and a node that it could go on, each of which is one variable `x`.
    pub max_pairs: usize,
    pub max_branches: i32,
}

/// Within these the compact model is quick, so it can be tried on any gap that is left.
pub(super) const QUICK_COMPACT: CompactLimits = CompactLimits { max_pairs: 60, max_branches: 500 };

/// Beyond this size it has no chance, and would only fill the memory.
pub(super) const PATIENT_COMPACT: CompactLimits =
    CompactLimits { max_pairs: 20_000, max_branches: i32::MAX };

/// HiGHS's feasibility jump heuristic takes a fixed effort, which would be most of the time on the
/// many small solves of a conflict search. It runs only with more variables than this.
pub(super) const MIN_VARIABLES_FOR_FEASIBILITY_JUMP: usize = 1000;

// Waves of maintenance.

/// Up to this many times at which a wave could start, the program has them all.
pub(super) const MAX_EXACT_STARTS: usize = 400;

/// Each wave is a reservation that somebody has to attend to. So where there could be more, the
/// starts are put on the finest grid on which a first-come order has no more than this.
pub(super) const MAX_WAVES: usize = 60;

/// With bookings and carve-outs, the program is solved only up to this size.
pub(super) const MAX_WAVE_VARIABLES: usize = 2500;

/// Its relaxation is nearly always integral.
pub(super) const MAX_WAVE_BRANCHES: i32 = 500;
