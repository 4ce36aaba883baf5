//! What a plan minimises. Every objective is a sum of costs over the nodes, and this file holds all
//! that is particular to each: its names, its cost on one node, and its lower bound. The solver,
//! the replay and the reports only go through [`Objective::ALL`].
//!
//! To add one, add a variant and its [`Definition`]. That is all for a [`NodeCostRule::Opening`].
//! A [`NodeCostRule::Leftover`] also needs its rows in `solver/compact/node/objectives.rs`. If it
//! reads something that [`NodeAfter`] lacks, add the field, and the compiler names the two places
//! that fill it in.

use std::ops::{Index, IndexMut};

use strum::{EnumCount, VariantArray};

use crate::cluster::history::{Fact, PARTS};
use crate::cluster::{Cluster, Node};
use crate::wording::counted;

// A doc comment on this type or on a variant would become part of the request file's schema.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
    strum::EnumCount,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Objective {
    StrandedGpus,
    Nodes,
    LostCapacity,
}

impl Objective {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// What is minimised, in this order, if neither the request file nor a history says otherwise.
    pub const DEFAULT: [Self; 2] = [Self::StrandedGpus, Self::Nodes];

    /// The objectives of a file that lists these, or none.
    pub fn chosen(listed: Option<Vec<Self>>, cluster: &Cluster) -> Result<Vec<Self>, &'static str> {
        let first = cluster.has_job_mix().then_some(Self::LostCapacity);
        let chosen = listed.unwrap_or_else(|| first.into_iter().chain(Self::DEFAULT).collect());
        if chosen.contains(&Self::LostCapacity) && !Self::LostCapacity.is_measured_on(cluster) {
            return Err(
                "lost-capacity is measured by the site's jobs; give them with --history, with AllocTRES",
            );
        }
        Ok(chosen)
    }

    /// Whether the cluster gives it a value.
    pub fn is_measured_on(self, cluster: &Cluster) -> bool {
        let tells_gpus = cluster.history.as_ref().is_some_and(|all| all.tells(Fact::Gpus));
        self != Self::LostCapacity || tells_gpus
    }

    fn definition(self) -> Definition {
        match self {
            Self::StrandedGpus => Definition {
                key: "stranded_gpus",
                parts: 1,
                total: |count| counted(count, "stranded GPU"),
                fewer_than: |count| format!("strands fewer than {}", counted(count, "GPU")),
                node_cost: NodeCostRule::Leftover {
                    cost: |left| left.stranded_gpus,
                    may_cost_already: |cluster| {
                        !cluster.reservations.is_empty()
                            || cluster.nodes.iter().any(Node::may_lack_cores)
                    },
                },
                // At best, the new reservations take every GPU that is stranded already.
                lower_bound: |known| -(known.cost_before as isize),
            },
            Self::Nodes => Definition {
                key: "nodes",
                parts: 1,
                total: |count| format!("{} newly reserved", counted(count, "node")),
                fewer_than: |count| format!("takes fewer than {}", counted(count, "node")),
                node_cost: NodeCostRule::Opening(|node| usize::from(node.is_untouched)),
                lower_bound: |known| (known.fewest_untouched_nodes)() as isize,
            },
            Self::LostCapacity => Definition {
                key: "lost_capacity",
                parts: PARTS,
                total: |parts| format!("{:.1} GPUs of capacity lost", in_gpus(parts)),
                fewer_than: |parts| format!("loses less than {} GPUs of capacity", in_gpus(parts)),
                node_cost: NodeCostRule::Leftover {
                    cost: |left| left.lost_capacity,
                    may_cost_already: |_| false,
                },
                lower_bound: |_| 0,
            },
        }
    }
}

fn in_gpus(parts: usize) -> f64 {
    parts as f64 / PARTS as f64
}

struct Definition {
    /// Its name in JSON, in the log and in an exported model.
    key: &'static str,
    /// Costs are whole numbers, so they count this many parts of what the user is shown.
    parts: usize,
    /// Its value in words, for the first line of a plan.
    total: fn(usize) -> String,
    /// The words that follow "no plan" where a gap is reported.
    fewer_than: fn(usize) -> String,
    node_cost: NodeCostRule,
    /// The least that a plan can add to it, as far as that is known without a search. A weak bound
    /// only costs time, but one that is too high makes the search stop at a worse plan.
    lower_bound: fn(&Known<'_>) -> isize,
}

/// How one node adds to an objective.
enum NodeCostRule {
    /// The node costs this once it has any new reservation, whichever and however many they are.
    Opening(fn(&NodeBefore) -> usize),
    /// The cost follows from what the node has left, so it differs from pattern to pattern. It is
    /// counted in parts of a GPU, and is never more than the node has.
    Leftover {
        cost: fn(&NodeAfter) -> usize,
        /// Whether some node may cost something before the plan, so that a plan could lower the
        /// total.
        may_cost_already: fn(&Cluster) -> bool,
    },
}

/// A node before anything is placed on it.
pub(crate) struct NodeBefore {
    /// A reservation here would be the node's first, maintenance aside.
    pub is_untouched: bool,
}

/// What a node has left at the latest start among the requests.
pub(crate) struct NodeAfter {
    /// Unreserved GPUs that have no unreserved core on their socket. Making this small takes a
    /// search, so the solver leaves it at zero unless `stranded-gpus` is minimised.
    pub stranded_gpus: usize,
    /// How much less of the node the site's jobs can use than before the plan.
    pub lost_capacity: usize,
}

/// What is known about some requests and their candidate nodes before any search.
pub(crate) struct Known<'a> {
    /// What those nodes cost in this objective before anything is placed.
    pub cost_before: usize,
    /// How many untouched nodes the required requests need by their node counts and GPUs alone.
    pub fewest_untouched_nodes: &'a dyn Fn() -> usize,
}

impl Objective {
    pub fn key(self) -> &'static str {
        self.definition().key
    }

    pub fn parts(self) -> usize {
        self.definition().parts
    }

    /// A total as the user is shown it. It stays a whole number if the objective has no parts.
    pub fn shown(self, total: usize) -> serde_json::Value {
        match self.parts() {
            1 => total.into(),
            parts => (total as f64 / parts as f64).into(),
        }
    }

    /// For example `2 stranded GPUs`.
    pub fn total_in_words(self, total: usize) -> String {
        (self.definition().total)(total)
    }

    /// For example `strands fewer than 2 GPUs`.
    pub fn fewer_than_in_words(self, total: usize) -> String {
        (self.definition().fewer_than)(total)
    }

    pub fn depends_on_leftover(self) -> bool {
        matches!(self.definition().node_cost, NodeCostRule::Leftover { .. })
    }

    /// Whether one more request on a node can lower its cost.
    pub fn can_gain_from_a_request(self) -> bool {
        self == Self::StrandedGpus
    }

    /// What it costs to give the node any new reservation. That is zero for an objective that
    /// depends on the leftover.
    pub fn opening_cost(self, node: &NodeBefore) -> usize {
        match self.definition().node_cost {
            NodeCostRule::Opening(cost) => cost(node),
            NodeCostRule::Leftover { .. } => 0,
        }
    }

    /// What a node costs with this left. That is zero for an objective with an opening cost.
    pub fn leftover_cost(self, left: &NodeAfter) -> usize {
        match self.definition().node_cost {
            NodeCostRule::Opening(_) => 0,
            NodeCostRule::Leftover { cost, .. } => cost(left),
        }
    }

    /// Whether a plan could make the cluster's total lower than it is now.
    pub fn could_fall(self, cluster: &Cluster) -> bool {
        match self.definition().node_cost {
            NodeCostRule::Opening(_) => false,
            NodeCostRule::Leftover { may_cost_already, .. } => may_cost_already(cluster),
        }
    }

    pub fn lower_bound(self, known: &Known<'_>) -> isize {
        (self.definition().lower_bound)(known)
    }
}

/// One value for each objective. Two of these compare in the order of the enum's variants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PerObjective<T>(pub [T; Objective::COUNT]);

impl<T: Default + Copy> PerObjective<T> {
    /// The objectives that are not listed get the default value.
    pub fn of(objectives: &[Objective], mut value: impl FnMut(Objective) -> T) -> Self {
        let mut values = Self::default();
        for &objective in objectives {
            values[objective] = value(objective);
        }
        values
    }

    pub fn of_all(value: impl FnMut(Objective) -> T) -> Self {
        Self::of(Objective::ALL, value)
    }
}

impl<T> Index<Objective> for PerObjective<T> {
    type Output = T;

    fn index(&self, objective: Objective) -> &T {
        &self.0[objective as usize]
    }
}

impl<T> IndexMut<Objective> for PerObjective<T> {
    fn index_mut(&mut self, objective: Objective) -> &mut T {
        &mut self.0[objective as usize]
    }
}
