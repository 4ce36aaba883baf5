//! Whether items fit a node capacity socket by socket, and at what least cost. A depth-first search
//! gives out the GPUs and the cores that are tied to them, and the cores that could go anywhere are
//! shared out at the end.

use std::cmp::Reverse;

use super::capacity::{Count, HolderId, KindId, NodeCapacity};
use super::loss::lost_capacity;
use crate::request::Affinity;
use crate::request::objective::NodeAfter;
use crate::solver::limits::MAX_STRANDING_CHOICES;
use crate::solver::patterns::catalogue::{Catalogue, ItemId};
use crate::solver::{CoreSockets, NodeCost};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::solver::patterns) struct Packed {
    /// No packing costs less.
    pub cost: NodeCost,
    /// One that costs this much was found.
    pub sure: bool,
    /// The search was not cut short. Otherwise the items are not ruled out, and that is all.
    pub decided: bool,
}

/// The best packing that a search has found.
#[derive(Clone, Copy)]
struct Found {
    stranded_gpus: usize,
    /// Its cores were really shared out, and not only shown to pass Hall's condition.
    sure: bool,
}

/// What an item or an existing reservation needs of the node.
#[derive(Clone, Copy)]
struct Claim {
    /// Among the items, or `None` for a hidden claim.
    position: Option<usize>,
    holder: HolderId,
    /// `None` takes GPUs of any type.
    kind: Option<KindId>,
    gpus: Count,
    cores: Count,
    affinity: Affinity,
    /// The controller is yet to pick its cores and GPUs together, by rule `socket-fit`.
    is_one_pick: bool,
    covers_latest_start: bool,
    /// Its range in [`Packer::rows`].
    rows: (usize, usize),
}

/// A socket on which the cores that are still to be shared out could strand GPUs.
#[derive(Clone, Copy)]
struct SocketAtRisk {
    socket: usize,
    /// The cores that it can give for nothing. Each further one strands a GPU.
    spare: Count,
    /// The most GPUs that it can come to.
    at_risk: Count,
}

/// What goes with a claim's GPUs.
#[derive(Clone, Copy)]
enum CoreRule {
    CoresEach(Count),
    OnlyOn(usize),
    Loose,
}

/// Reusable working memory, since a solve packs hundreds of thousands of times.
#[derive(Default)]
pub(in crate::solver::patterns) struct Packer {
    /// How many the last packing took.
    pub steps: usize,
    claims: Vec<Claim>,
    limits: Vec<usize>,
    /// For each claim, where the stocks that it draws on begin in `left`.
    rows: Vec<usize>,
    left: Vec<Count>,
    /// A stock for each claim.
    taken: Vec<Count>,
    best_taken: Vec<Count>,
    /// For each socket, the cores that the claims at the latest start may still take.
    allowance: Vec<Count>,
    sockets_at_risk: Vec<SocketAtRisk>,
    /// For each claim and socket, whether it may take cores there, once it has its GPUs.
    allowed_sockets: Vec<bool>,
    shared: Vec<(usize, usize, Count)>,
}

struct PackingSearch<'s> {
    packer: &'s mut Packer,
    capacity: &'s NodeCapacity,
    width: usize,
    core_sockets: CoreSockets,
    counts_stranded: bool,
    /// How many more `prefer-local` claims may be split, or `None` if that is free.
    splits: Option<usize>,
    /// The search ends at this many stranded GPUs.
    enough: usize,
    best: Option<Found>,
    max_steps: usize,
}

impl Packer {
    /// The first of `items` have the stocks `fixed` already. Totals, memory and whole nodes are not
    /// checked here.
    pub fn pack(
        &mut self,
        catalogue: &Catalogue<'_>,
        capacity: &NodeCapacity,
        items: &[ItemId],
        fixed: &[Count],
        max_steps: usize,
    ) -> Option<Packed> {
        let covering = self.prepare(catalogue, capacity, items);
        let covers_all = covering.is_some();
        self.steps = 0;
        let width = capacity.hardware.width();
        let core_sockets = catalogue.core_sockets;
        let counts_stranded = catalogue.counts_stranded && !covers_all;
        let mut search = PackingSearch {
            packer: self,
            capacity,
            width,
            core_sockets,
            counts_stranded,
            splits: None,
            enough: 0,
            best: None,
            max_steps,
        };
        for claim in 0..search.packer.claims.len() {
            let stock = search.packer.claims[claim]
                .position
                .and_then(|position| fixed.chunks(width).nth(position));
            let Some(stock) = stock else { continue };
            stock
                .iter()
                .enumerate()
                .for_each(|(column, &amount)| search.take(claim, column, amount));
            let fixed_claim = &mut search.packer.claims[claim];
            fixed_claim.gpus = 0;
            fixed_claim.affinity = Affinity::Any;
        }
        if !fixed.is_empty() && search.packer.left.iter().any(|&left| left < 0) {
            return None;
        }
        let cheapest = search.cheapest();
        if self.steps > max_steps {
            return Some(Packed { cost: NodeCost::default(), sure: false, decided: false });
        }
        let (Found { mut stranded_gpus, sure }, split) = cheapest?;
        // A whole node that was asked for without GPUs strands them all.
        if covering.is_some_and(|item| catalogue.demand(item).request.shape.locks_gpus()) {
            stranded_gpus = capacity.hardware.totals(&capacity.hardware.all)[0] as usize;
        }
        let lost_capacity = lost_capacity(catalogue, capacity, items);
        let left = NodeAfter { stranded_gpus, lost_capacity };
        Some(Packed {
            cost: NodeCost::new(&catalogue.objectives, &left, split),
            sure,
            decided: true,
        })
    }

    /// What the item at this position has in the last packing.
    pub fn stock_of(&self, capacity: &NodeCapacity, position: usize) -> Option<&[Count]> {
        let claim = self.claims.iter().position(|claim| claim.position == Some(position))?;
        self.best_taken.chunks(capacity.hardware.width()).nth(claim)
    }

    /// Sets up the claims and their stocks. Returns the item that holds the whole node at the
    /// latest start, if one does.
    fn prepare(
        &mut self,
        catalogue: &Catalogue<'_>,
        capacity: &NodeCapacity,
        items: &[ItemId],
    ) -> Option<ItemId> {
        let timeline = &catalogue.timeline;
        let mut covering = None;
        self.claims.clear();
        self.claims.extend(capacity.hidden_claims.iter().zip(timeline.windows.len()..).map(
            |(hidden_claim, holder)| Claim {
                position: None,
                holder,
                kind: None,
                gpus: hidden_claim.gpus,
                cores: hidden_claim.cores,
                affinity: Affinity::Any,
                is_one_pick: false,
                covers_latest_start: hidden_claim.covers_latest_start,
                rows: (0, 0),
            },
        ));
        for (position, item) in items.iter().map(|&item| &catalogue.items[item]).enumerate() {
            let covers_latest_start = timeline.covers_latest_start[item.window];
            covering =
                covering.or((item.whole_node && covers_latest_start).then_some(items[position]));
            self.claims.extend((!item.whole_node).then_some(Claim {
                position: Some(position),
                holder: item.window,
                kind: item.kind,
                gpus: item.gpus,
                cores: item.cores,
                affinity: item.affinity,
                is_one_pick: !item.has_loose_cores,
                covers_latest_start,
                rows: (0, 0),
            }));
        }
        self.claims[capacity.hidden_claims.len()..]
            .sort_by_key(|claim| Reverse((claim.gpus, claim.cores)));
        self.limits.clear();
        self.left.clear();
        for &limit in
            self.claims.iter().flat_map(|claim| &capacity.limit_table.own_limits[claim.holder])
        {
            if !self.limits.contains(&limit) {
                self.limits.push(limit);
                self.left.extend(capacity.stock(limit));
            }
        }
        self.rows.clear();
        for claim in &mut self.claims {
            let first = self.rows.len();
            let own = &capacity.limit_table.limits_of[claim.holder];
            let shared = self
                .limits
                .iter()
                .enumerate()
                .filter(|(_, limit)| own.binary_search(limit).is_ok());
            self.rows.extend(shared.map(|(row, _)| row * capacity.hardware.width()));
            claim.rows = (first, self.rows.len());
        }
        self.taken.clear();
        self.taken.resize(self.claims.len() * capacity.hardware.width(), 0);
        self.best_taken.clear();
        covering
    }
}

impl PackingSearch<'_> {
    /// The fewest stranded GPUs, and the fewest split claims with which those are reached.
    fn cheapest(&mut self) -> Option<(Found, usize)> {
        let all_local = self.run(Some(0));
        let claims = self.packer.claims.iter();
        let flexible = claims.filter(|claim| claim.affinity == Affinity::PreferLocal).count();
        if flexible == 0 || all_local.is_some_and(|found| found.stranded_gpus == 0) {
            return Some((all_local?, 0));
        }
        self.enough = self.run(None)?.stranded_gpus;
        (usize::from(all_local.is_none())..=flexible).find_map(|split| {
            let found = self.run(Some(split))?;
            (found.stranded_gpus <= self.enough).then_some((found, split))
        })
    }

    fn run(&mut self, splits: Option<usize>) -> Option<Found> {
        self.splits = splits;
        self.best = None;
        self.assign(0);
        self.best
    }

    fn is_over(&self) -> bool {
        self.packer.steps > self.max_steps
            || self.best.is_some_and(|found| found.stranded_gpus <= self.enough)
    }

    /// How much the claim can still take of one column of a stock.
    fn available(&self, claim: usize, column: usize) -> Count {
        let (first, last) = self.packer.claims[claim].rows;
        self.packer.rows[first..last]
            .iter()
            .map(|row| self.packer.left[row + column])
            .min()
            .unwrap_or(0)
    }

    fn take(&mut self, claim: usize, column: usize, amount: Count) {
        let (first, last) = self.packer.claims[claim].rows;
        self.packer.rows[first..last]
            .iter()
            .for_each(|row| self.packer.left[row + column] -= amount);
        self.packer.taken[claim * self.width + column] += amount;
    }

    fn taken(&self, claim: usize, column: usize) -> Count {
        self.packer.taken[claim * self.width + column]
    }

    fn cores_missing(&self, claim: usize) -> Count {
        let hardware = &self.capacity.hardware;
        let tied: Count =
            (0..hardware.sockets).map(|socket| self.taken(claim, hardware.cores_at(socket))).sum();
        self.packer.claims[claim].cores - tied
    }

    fn assign(&mut self, claim: usize) {
        self.packer.steps += 1;
        let Some(&Claim { gpus, cores, affinity, .. }) = self.packer.claims.get(claim) else {
            return self.assign_cores();
        };
        match (affinity, self.splits) {
            (Affinity::OneSocket, _) => {
                for socket in 0..self.capacity.hardware.sockets {
                    let column = self.capacity.hardware.cores_at(socket);
                    if !self.is_over() && self.available(claim, column) >= cores {
                        self.take(claim, column, cores);
                        self.assign_gpus(claim, 0, gpus, CoreRule::OnlyOn(socket));
                        self.take(claim, column, -cores);
                    }
                }
            }
            (Affinity::Any, _) | (Affinity::PreferLocal, None) => {
                self.assign_gpus(claim, 0, gpus, CoreRule::Loose)
            }
            (Affinity::Local, _) | (Affinity::PreferLocal, Some(0)) => {
                self.assign_gpus(claim, 0, gpus, CoreRule::CoresEach(cores / gpus));
            }
            (Affinity::PreferLocal, Some(splits)) => {
                self.assign_gpus(claim, 0, gpus, CoreRule::CoresEach(cores / gpus));
                self.splits = Some(splits - 1);
                self.assign_gpus(claim, 0, gpus, CoreRule::Loose);
                self.splits = Some(splits);
            }
        }
    }

    /// Gives the claim `wanted` more GPUs, from this GPU group and the later ones.
    fn assign_gpus(&mut self, claim: usize, position: usize, wanted: Count, core_rule: CoreRule) {
        if self.is_over() {
            return;
        }
        if wanted == 0 {
            return self.assign(claim + 1);
        }
        let Some(&gpu_group) = self.capacity.hardware.gpu_groups.get(position) else { return };
        let Claim { kind, gpus: all_gpus, cores: all_cores, .. } = self.packer.claims[claim];
        let is_elsewhere = match (core_rule, gpu_group.socket) {
            (CoreRule::OnlyOn(chosen), Some(own)) => chosen != own,
            _ => false,
        };
        let is_usable = !is_elsewhere && kind.is_none_or(|kind| kind == gpu_group.kind);
        let most = if is_usable { wanted.min(self.available(claim, position)) } else { 0 };
        let core_column = gpu_group.socket.map(|socket| self.capacity.hardware.cores_at(socket));
        // The controller holds at least one core on each socket that supplies a GPU.
        let needs_a_core =
            self.packer.claims[claim].is_one_pick && self.core_sockets != CoreSockets::AnySocket;
        for gpus in (1..=most).rev() {
            let (column, cores) = match (core_column, core_rule) {
                (Some(column), CoreRule::CoresEach(each)) => (column, each * gpus),
                (Some(column), CoreRule::Loose) if needs_a_core => {
                    let takes_all_here = gpus == all_gpus && self.is_confined(all_gpus);
                    (column, if takes_all_here { all_cores } else { 1 })
                }
                _ => (position, 0),
            };
            if cores == 0 || cores <= self.available(claim, column).min(self.cores_missing(claim)) {
                self.take(claim, position, gpus);
                self.take(claim, column, cores);
                self.assign_gpus(claim, position + 1, wanted - gpus, core_rule);
                self.take(claim, column, -cores);
                self.take(claim, position, -gpus);
            }
        }
        self.assign_gpus(claim, position + 1, wanted, core_rule);
    }

    /// Whether a claim whose GPUs are all on one socket has to take its cores there too.
    fn is_confined(&self, gpus: Count) -> bool {
        self.core_sockets == CoreSockets::SupplyingSockets
            || (self.core_sockets == CoreSockets::OfferingSockets && gpus == 1)
    }

    /// Unreserved at the latest start, with what has been given out so far.
    fn spare(&self, column: usize) -> Count {
        let last = (0..self.packer.claims.len())
            .filter(|&claim| self.packer.claims[claim].covers_latest_start);
        self.capacity.unreserved()[column]
            - last.map(|claim| self.taken(claim, column)).sum::<Count>()
    }

    /// Notes the sockets on which the cores that are still to be shared out could strand GPUs.
    /// Returns how many are stranded wherever those cores go.
    fn note_sockets_at_risk(&mut self) -> Count {
        let hardware = &self.capacity.hardware;
        let claims = &self.packer.claims;
        let active = (0..claims.len()).filter(|&claim| claims[claim].covers_latest_start);
        let missing: Count = active.map(|claim| self.cores_missing(claim)).sum();
        let mut spare_cores = 0;
        let mut certain = 0;
        for socket in 0..hardware.sockets {
            let cores = self.spare(hardware.cores_at(socket)).max(0);
            let gpus = self.spare_gpus(Some(socket));
            spare_cores += cores;
            certain += (gpus - cores).max(0);
            let spare = (cores - gpus).max(0);
            let at_risk = gpus.min(cores).min(missing - spare);
            if at_risk > 0 {
                self.packer.sockets_at_risk.push(SocketAtRisk { socket, spare, at_risk });
            }
        }
        certain + (self.spare_gpus(None) - (spare_cores - missing).max(0)).max(0)
    }

    /// The spare GPUs of a socket, or with `None` those that are tied to no one socket.
    fn spare_gpus(&self, socket: Option<usize>) -> Count {
        let gpu_groups = self.capacity.hardware.gpu_groups.iter().enumerate();
        let near = gpu_groups.filter(|(_, gpu_group)| gpu_group.socket == socket);
        near.map(|(column, _)| self.spare(column)).sum::<Count>().max(0)
    }

    /// Once every GPU has its holder, this tries each choice of how many GPUs each socket may
    /// strand, and shares out the other cores.
    fn assign_cores(&mut self) {
        let hardware = &self.capacity.hardware;
        self.packer.steps += self.packer.claims.len();
        self.packer.sockets_at_risk.clear();
        let certain = if self.counts_stranded { self.note_sockets_at_risk() } else { 0 };
        let mut choices = 1;
        let all_at_risk = self.packer.sockets_at_risk.len();
        self.packer.sockets_at_risk.retain(|socket| {
            let with = choices * (socket.at_risk as usize + 1);
            choices = if with <= MAX_STRANDING_CHOICES { with } else { choices };
            with <= MAX_STRANDING_CHOICES
        });
        let complete = self.packer.sockets_at_risk.len() == all_at_risk;
        self.note_allowed_sockets();
        for choice in 0..choices {
            let mut stranded = certain;
            let mut digits = choice as Count;
            self.packer.allowance.clear();
            self.packer
                .allowance
                .resize(hardware.sockets, Count::MAX / (hardware.sockets as Count + 1));
            for position in 0..self.packer.sockets_at_risk.len() {
                let SocketAtRisk { socket, spare, at_risk } = self.packer.sockets_at_risk[position];
                let here = digits % (at_risk + 1);
                digits /= at_risk + 1;
                stranded += here;
                if here < at_risk {
                    self.packer.allowance[socket] = spare + here;
                }
            }
            let stranded_gpus = stranded as usize;
            if self.best.is_none_or(|best| stranded_gpus < best.stranded_gpus) {
                let mut shared = self.share_cores(false);
                if shared || self.satisfies_hall() {
                    shared = shared || self.share_cores(true);
                    self.best = Some(Found { stranded_gpus, sure: shared && complete });
                }
            }
        }
    }

    fn note_allowed_sockets(&mut self) {
        let sockets = self.capacity.hardware.sockets;
        self.packer.allowed_sockets.clear();
        self.packer.allowed_sockets.resize(self.packer.claims.len() * sockets, true);
        for claim in 0..self.packer.claims.len() {
            let Claim { gpus, kind, holder, is_one_pick, .. } = self.packer.claims[claim];
            if self.core_sockets == CoreSockets::AnySocket || gpus == 0 || !is_one_pick {
                continue;
            }
            let gpu_groups = self
                .capacity
                .hardware
                .gpu_groups
                .iter()
                .enumerate()
                .filter(|(_, gpu_group)| Some(gpu_group.kind) == kind);
            let taken = &self.packer.taken[claim * self.width..];
            // The controller takes a socket only while it lacks GPUs.
            let may_take_more = self.core_sockets == CoreSockets::OfferingSockets
                && (gpu_groups.clone().filter(|(column, _)| taken[*column] > 0).count() as Count)
                    < gpus;
            let free = self.capacity.stock(self.capacity.limit_table.own_limits[holder][0]);
            let allowed_sockets = &mut self.packer.allowed_sockets[claim * sockets..][..sockets];
            allowed_sockets.fill(false);
            for (_, gpu_group) in gpu_groups
                .filter(|(column, _)| taken[*column] > 0 || (may_take_more && free[*column] > 0))
            {
                match gpu_group.socket {
                    Some(socket) => allowed_sockets[socket] = true,
                    None => allowed_sockets.fill(true),
                }
            }
        }
    }

    fn open_to(&self, claim: usize, socket: usize) -> Count {
        if !self.packer.allowed_sockets[claim * self.capacity.hardware.sockets + socket] {
            return 0;
        }
        let allowance = if self.packer.claims[claim].covers_latest_start {
            self.packer.allowance[socket]
        } else {
            Count::MAX
        };
        self.available(claim, self.capacity.hardware.cores_at(socket)).min(allowance).max(0)
    }

    fn give(&mut self, claim: usize, socket: usize, cores: Count) {
        self.take(claim, self.capacity.hardware.cores_at(socket), cores);
        self.packer.allowance[socket] -=
            if self.packer.claims[claim].covers_latest_start { cores } else { 0 };
    }

    /// Shares out the missing cores greedily: first to the claims that have a single socket, and
    /// each from the socket that has most. If it `spares_others`, which is slower, the sockets that
    /// the fewest claims still need come first. Returns whether all got theirs.
    fn share_cores(&mut self, spares_others: bool) -> bool {
        let sockets = self.capacity.hardware.sockets;
        let claims = self.packer.claims.len();
        let mut succeeded = true;
        'dealing: for confined_only in [true, false] {
            for claim in 0..claims {
                let mut missing = self.cores_missing(claim);
                while missing > 0 {
                    let offers = (0..sockets).map(|socket| (self.open_to(claim, socket), socket));
                    let (choices, (open, socket)) = offers
                        .fold((0, (0, 0)), |(choices, most), offer| {
                            (choices + offer.0.min(1), most.max(offer))
                        });
                    if choices > 1 && confined_only {
                        break;
                    }
                    let least_needed = spares_others.then(|| self.least_needed(claim)).flatten();
                    let (open, socket) = least_needed.unwrap_or((open, socket));
                    if open == 0 {
                        succeeded = false;
                        break 'dealing;
                    }
                    self.give(claim, socket, open.min(missing));
                    self.packer.shared.push((claim, socket, open.min(missing)));
                    missing -= open.min(missing);
                }
            }
        }
        if succeeded {
            self.packer.best_taken.clone_from(&self.packer.taken);
        }
        while let Some((claim, socket, cores)) = self.packer.shared.pop() {
            self.give(claim, socket, -cores);
        }
        succeeded
    }

    /// The cores that are open to the claim on the socket that the fewest claims could take from.
    fn least_needed(&self, claim: usize) -> Option<(Count, usize)> {
        let takers = |socket: usize| {
            let could_take =
                |&other: &usize| self.cores_missing(other).min(self.open_to(other, socket)) > 0;
            (0..self.packer.claims.len()).filter(could_take).count()
        };
        let offers =
            (0..self.capacity.hardware.sockets).map(|socket| (self.open_to(claim, socket), socket));
        offers
            .filter(|&(open, _)| open > 0)
            .min_by_key(|&(open, socket)| (takers(socket), Reverse(open)))
    }

    /// Hall's condition, for all sockets and for each claim's own: those confined to them must fit
    /// in them.
    fn satisfies_hall(&self) -> bool {
        let packer = &*self.packer;
        let hardware = &self.capacity.hardware;
        let missing = (0..packer.claims.len()).filter(|&claim| self.cores_missing(claim) > 0);
        missing.clone().map(Some).chain([None]).all(|reference| {
            let inside =
                |socket: usize| reference.is_none_or(|claim| self.open_to(claim, socket) > 0);
            let is_confined = |&claim: &usize| {
                (0..hardware.sockets)
                    .all(|socket| inside(socket) || self.open_to(claim, socket) == 0)
            };
            let confined = missing.clone().filter(is_confined);
            (0..packer.limits.len()).map(|row| row * self.width).all(|row| {
                let draws = |&claim: &usize| {
                    let (first, last) = packer.claims[claim].rows;
                    packer.rows[first..last].contains(&row)
                };
                [false, true].into_iter().all(|last_only| {
                    let members = confined
                        .clone()
                        .filter(draws)
                        .filter(|&claim| !last_only || packer.claims[claim].covers_latest_start);
                    let offered =
                        (0..hardware.sockets).filter(|&socket| inside(socket)).map(|socket| {
                            let left = packer.left[row + hardware.cores_at(socket)];
                            if last_only { left.min(packer.allowance[socket]) } else { left }
                        });
                    members.map(|claim| self.cores_missing(claim)).sum::<Count>() <= offered.sum()
                })
            })
        })
    }
}
