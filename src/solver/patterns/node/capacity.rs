//! What a node has left for the requests, in counts. Ids can be forgotten where each holder can
//! choose among all that its earlier competitors could: handing them out in that order then never
//! fails while the counts add up.

use std::sync::Arc;

use by_address::ByAddress;
use itertools::Itertools;

use crate::cluster::{Megabytes, Spare};
use crate::request::objective::PerObjective;

/// A position among the cluster's GPU types, in their sorted order.
pub(in crate::solver::patterns) type KindId = usize;

/// A number of GPUs or cores. It is signed, since it is mostly what is left after a subtraction.
pub(in crate::solver::patterns) type Count = i32;

/// The cap is more than any node has, and little enough to add up without an overflow.
pub(in crate::solver::patterns) fn count(amount: usize) -> Count {
    amount.min(1 << 20) as Count
}

/// Someone who holds ids: a window, or after the windows a [`HiddenClaim`].
pub(in crate::solver::patterns) type HolderId = usize;

/// A value of which only one copy is ever made, so that comparing its address is enough.
pub(in crate::solver::patterns) type Shared<T> = ByAddress<Arc<T>>;

/// GPUs of one type that are near the same cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::solver::patterns) struct GpuGroup {
    pub kind: KindId,
    /// `None` if they are tied to no one socket.
    pub socket: Option<usize>,
}

/// The meaning of a stock, which lists the GPUs of each GPU group, the cores of each socket, and
/// the unrestricted cores.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(in crate::solver::patterns) struct Hardware {
    pub gpu_groups: Vec<GpuGroup>,
    pub sockets: usize,
    pub restricted_per_gpu: Count,
    /// A request holds a multiple of this many cores.
    pub core_multiple: Count,
    /// The stock of the empty node.
    pub all: Vec<Count>,
}

impl Hardware {
    pub fn width(&self) -> usize {
        self.all.len()
    }

    /// Where a socket's cores stand in a stock.
    pub fn cores_at(&self, socket: usize) -> usize {
        self.gpu_groups.len() + socket
    }

    /// GPUs, cores and unrestricted cores.
    pub fn totals(&self, stock: &[Count]) -> [Count; 3] {
        let (gpus, cores) = stock.split_at(self.gpu_groups.len());
        [gpus.iter().sum(), cores[..self.sockets].iter().sum(), cores[self.sockets]]
    }

    fn has_interchangeable_sockets(&self) -> bool {
        self.gpu_groups.iter().map(|gpu_group| gpu_group.kind).all_equal()
            && self
                .gpu_groups
                .iter()
                .map(|gpu_group| gpu_group.socket)
                .eq((0..self.sockets).map(Some))
    }
}

/// Which holders add up against which limits.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::solver::patterns) struct LimitTable {
    /// For each holder, the limits on ids that it counts against, in order.
    pub limits_of: Vec<Vec<usize>>,
    /// For each holder, the limits that say nothing new without it. The first is what it would find
    /// free alone.
    pub own_limits: Vec<Vec<usize>>,
    /// For each window, the limits on memory that it counts against, in order.
    pub budgets_of: Vec<Vec<usize>>,
}

/// The part of an existing reservation whose ids Slurm hides. It is put wherever it could be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::solver::patterns) struct HiddenClaim {
    pub gpus: Count,
    pub cores: Count,
    /// Whether it covers the latest start.
    pub covers_latest_start: bool,
}

/// What a window can have of the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::solver::patterns) enum Availability {
    Nothing,
    Part,
    Whole,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::solver::patterns) struct NodeCapacity {
    pub hardware: Shared<Hardware>,
    pub limit_table: Shared<LimitTable>,
    /// A stock for each limit, and then the stock that is unreserved at the latest start.
    pub stocks: Vec<Count>,
    pub budgets: Vec<Megabytes>,
    pub availabilities: Vec<Availability>,
    pub hidden_claims: Vec<HiddenClaim>,
    /// A reservation here would be the node's first.
    pub untouched: bool,
    /// What each objective that is minimised charges for using the node at all.
    pub opening_costs: PerObjective<usize>,
    /// It is `None` unless `lost-capacity` is minimised.
    pub spare: Option<Spare>,
    /// It is zero unless ranks are a goal.
    pub rank: usize,
    /// Whatever fits by count fits id by id. Otherwise only the reverse holds.
    pub regular: bool,
}

impl NodeCapacity {
    pub fn limits(&self) -> usize {
        self.stocks.len() / self.hardware.width() - 1
    }

    pub fn stock(&self, limit: usize) -> &[Count] {
        let width = self.hardware.width();
        &self.stocks[limit * width..][..width]
    }

    pub fn unreserved(&self) -> &[Count] {
        self.stock(self.limits())
    }

    /// Renumbers the sockets so that mirror images become equal.
    pub fn sort_sockets(&mut self) {
        let sockets = self.hardware.sockets;
        let width = self.hardware.width();
        if !self.hardware.has_interchangeable_sockets() {
            return;
        }
        for second in (1..sockets).flat_map(|end| (1..=end).rev()) {
            let column = |socket| {
                self.stocks.chunks(width).map(move |stock| (stock[socket], stock[sockets + socket]))
            };
            if column(second - 1).lt(column(second)) {
                for stock in self.stocks.chunks_mut(width) {
                    stock.swap(second - 1, second);
                    stock.swap(sockets + second - 1, sockets + second);
                }
            }
        }
    }
}
