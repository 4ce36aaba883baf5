//! Whether items fit a room socket by socket, and at what least cost. A depth-first search gives
//! out the GPUs and the cores that are tied to them, and the cores that could go anywhere are dealt
//! at the end.

use std::cmp::Reverse;

use super::catalogue::{Catalogue, ItemId, KindId};
use super::room::{ClaimId, Count, Room};
use crate::request::Affinity;
use crate::solver::{CoreSockets, NodeCost};

/// Beyond this many ways to share out stranded GPUs among the sockets, not all are tried.
const MOST_WAYS_TO_STRAND: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Packed {
    /// No packing costs less.
    pub cost: NodeCost,
    /// One that costs this much was found.
    pub sure: bool,
    /// The search was not cut short. Otherwise the items are not ruled out, and that is all.
    pub decided: bool,
}

#[derive(Clone, Copy)]
struct Guest {
    /// Among the items, or `None` for a lodger.
    position: Option<usize>,
    claim: ClaimId,
    /// `None` takes GPUs of any type.
    kind: Option<KindId>,
    gpus: Count,
    cores: Count,
    affinity: Affinity,
    is_last: bool,
    /// Its range in [`Packer::rows`].
    rows: (usize, usize),
}

/// A socket on which the cores that are still to be dealt could strand GPUs.
#[derive(Clone, Copy)]
struct Exposed {
    socket: usize,
    /// The cores that it can give for nothing. Each further one strands a GPU.
    spare: Count,
    /// The most GPUs that it can come to.
    at_risk: Count,
}

/// What goes with a guest's GPUs.
#[derive(Clone, Copy)]
enum Tie {
    CoresEach(Count),
    OnlyOn(usize),
    Loose,
}

/// Reusable working memory, since a solve packs hundreds of thousands of times.
#[derive(Default)]
pub(super) struct Packer {
    /// How many the last packing took.
    pub steps: usize,
    guests: Vec<Guest>,
    limits: Vec<usize>,
    /// For each guest, where the stocks that it draws on begin in `left`.
    rows: Vec<usize>,
    left: Vec<Count>,
    /// A stock for each guest.
    taken: Vec<Count>,
    best_taken: Vec<Count>,
    /// For each socket, the cores that the guests at the latest start may still take.
    allowance: Vec<Count>,
    exposed: Vec<Exposed>,
    /// For each guest and socket, whether it may take cores there, once it has its GPUs.
    reached: Vec<bool>,
    dealt: Vec<(usize, usize, Count)>,
}

struct Search<'s> {
    packer: &'s mut Packer,
    room: &'s Room,
    width: usize,
    core_sockets: CoreSockets,
    counts_stranded: bool,
    /// How many more `prefer-local` guests may be split, or `None` if that is free.
    splits: Option<usize>,
    /// The search ends at this many stranded GPUs.
    enough: usize,
    best: Option<(usize, bool)>,
    most_steps: usize,
}

impl Packer {
    /// The first of `items` have the stocks `fixed` already. Totals, memory and whole nodes are not
    /// checked here.
    pub fn pack(
        &mut self,
        catalogue: &Catalogue<'_>,
        room: &Room,
        items: &[ItemId],
        fixed: &[Count],
        most_steps: usize,
    ) -> Option<Packed> {
        let covering = self.seat(catalogue, room, items);
        let covers_all = covering.is_some();
        self.steps = 0;
        let width = room.hardware.width();
        let core_sockets = catalogue.core_sockets;
        let counts_stranded = catalogue.counts_stranded && !covers_all;
        let mut search = Search {
            packer: self,
            room,
            width,
            core_sockets,
            counts_stranded,
            splits: None,
            enough: 0,
            best: None,
            most_steps,
        };
        for guest in 0..search.packer.guests.len() {
            let stock = search.packer.guests[guest]
                .position
                .and_then(|position| fixed.chunks(width).nth(position));
            let Some(stock) = stock else { continue };
            stock
                .iter()
                .enumerate()
                .for_each(|(column, &amount)| search.take(guest, column, amount));
            let seated = &mut search.packer.guests[guest];
            (seated.gpus, seated.affinity) = (0, Affinity::Any);
        }
        if !fixed.is_empty() && search.packer.left.iter().any(|&left| left < 0) {
            return None;
        }
        let mut packed = search.cheapest();
        if let Some(packed) = packed.as_mut().filter(|_| catalogue.counts_stranded)
            && covering.is_some_and(|item| catalogue.demand(item).request.shape.locks_gpus())
        {
            packed.cost.stranded_gpus = room.hardware.totals(&room.hardware.all)[0] as usize;
        }
        if self.steps > most_steps {
            Some(Packed { cost: NodeCost::default(), sure: false, decided: false })
        } else {
            packed
        }
    }

    /// What the item at this position has in the last packing.
    pub fn stock_of(&self, room: &Room, position: usize) -> Option<&[Count]> {
        let guest = self.guests.iter().position(|guest| guest.position == Some(position))?;
        self.best_taken.chunks(room.hardware.width()).nth(guest)
    }

    /// Returns the item that holds the whole node at the latest start, if one does.
    fn seat(&mut self, catalogue: &Catalogue<'_>, room: &Room, items: &[ItemId]) -> Option<ItemId> {
        let timeline = &catalogue.timeline;
        let mut covering = None;
        self.guests.clear();
        self.guests.extend(room.lodgers.iter().zip(timeline.windows.len()..).map(
            |(lodger, claim)| Guest {
                position: None,
                claim,
                kind: None,
                gpus: lodger.gpus,
                cores: lodger.cores,
                affinity: Affinity::Any,
                is_last: lodger.is_last,
                rows: (0, 0),
            },
        ));
        for (position, item) in items.iter().map(|&item| &catalogue.items[item]).enumerate() {
            let is_last = timeline.is_last[item.window];
            covering = covering.or((item.whole_node && is_last).then_some(items[position]));
            self.guests.extend((!item.whole_node).then_some(Guest {
                position: Some(position),
                claim: item.window,
                kind: item.kind,
                gpus: item.gpus,
                cores: item.cores,
                affinity: item.affinity,
                is_last,
                rows: (0, 0),
            }));
        }
        self.guests[room.lodgers.len()..].sort_by_key(|guest| Reverse((guest.gpus, guest.cores)));
        self.limits.clear();
        self.left.clear();
        for &limit in self.guests.iter().flat_map(|guest| &room.frame.own_limits[guest.claim]) {
            if !self.limits.contains(&limit) {
                self.limits.push(limit);
                self.left.extend(room.stock(limit));
            }
        }
        self.rows.clear();
        for guest in &mut self.guests {
            let first = self.rows.len();
            let own = &room.frame.limits_of[guest.claim];
            let shared = self
                .limits
                .iter()
                .enumerate()
                .filter(|(_, limit)| own.binary_search(limit).is_ok());
            self.rows.extend(shared.map(|(row, _)| row * room.hardware.width()));
            guest.rows = (first, self.rows.len());
        }
        self.taken.clear();
        self.taken.resize(self.guests.len() * room.hardware.width(), 0);
        self.best_taken.clear();
        covering
    }
}

impl Search<'_> {
    fn cheapest(&mut self) -> Option<Packed> {
        let packed = |(stranded_gpus, sure), split| Packed {
            cost: NodeCost { stranded_gpus, split },
            sure,
            decided: true,
        };
        let all_local = self.run(Some(0));
        let flexible = self
            .packer
            .guests
            .iter()
            .filter(|guest| guest.affinity == Affinity::PreferLocal)
            .count();
        if flexible == 0 || all_local.is_some_and(|(stranded, _)| stranded == 0) {
            return all_local.map(|found| packed(found, 0));
        }
        self.enough = self.run(None)?.0;
        (usize::from(all_local.is_none())..=flexible).find_map(|split| {
            self.run(Some(split))
                .filter(|(stranded, _)| *stranded <= self.enough)
                .map(|found| packed(found, split))
        })
    }

    fn run(&mut self, splits: Option<usize>) -> Option<(usize, bool)> {
        (self.splits, self.best) = (splits, None);
        self.seat(0);
        self.best
    }

    fn is_over(&self) -> bool {
        self.packer.steps > self.most_steps
            || self.best.is_some_and(|(stranded, _)| stranded <= self.enough)
    }

    fn available(&self, guest: usize, column: usize) -> Count {
        let (first, last) = self.packer.guests[guest].rows;
        self.packer.rows[first..last]
            .iter()
            .map(|row| self.packer.left[row + column])
            .min()
            .unwrap_or(0)
    }

    fn take(&mut self, guest: usize, column: usize, amount: Count) {
        let (first, last) = self.packer.guests[guest].rows;
        self.packer.rows[first..last]
            .iter()
            .for_each(|row| self.packer.left[row + column] -= amount);
        self.packer.taken[guest * self.width + column] += amount;
    }

    fn taken(&self, guest: usize, column: usize) -> Count {
        self.packer.taken[guest * self.width + column]
    }

    fn cores_owed(&self, guest: usize) -> Count {
        let hardware = &self.room.hardware;
        let tied: Count =
            (0..hardware.sockets).map(|socket| self.taken(guest, hardware.cores_at(socket))).sum();
        self.packer.guests[guest].cores - tied
    }

    fn seat(&mut self, guest: usize) {
        self.packer.steps += 1;
        let Some(&Guest { gpus, cores, affinity, .. }) = self.packer.guests.get(guest) else {
            return self.finish();
        };
        match (affinity, self.splits) {
            (Affinity::OneSocket, _) => {
                for socket in 0..self.room.hardware.sockets {
                    let column = self.room.hardware.cores_at(socket);
                    if !self.is_over() && self.available(guest, column) >= cores {
                        self.take(guest, column, cores);
                        self.spread(guest, 0, gpus, Tie::OnlyOn(socket));
                        self.take(guest, column, -cores);
                    }
                }
            }
            (Affinity::Any, _) | (Affinity::PreferLocal, None) => {
                self.spread(guest, 0, gpus, Tie::Loose)
            }
            (Affinity::Local, _) | (Affinity::PreferLocal, Some(0)) => {
                self.spread(guest, 0, gpus, Tie::CoresEach(cores / gpus));
            }
            (Affinity::PreferLocal, Some(splits)) => {
                self.spread(guest, 0, gpus, Tie::CoresEach(cores / gpus));
                self.splits = Some(splits - 1);
                self.spread(guest, 0, gpus, Tie::Loose);
                self.splits = Some(splits);
            }
        }
    }

    /// Gives the guest `wanted` more GPUs, from this bank and the later ones.
    fn spread(&mut self, guest: usize, position: usize, wanted: Count, tie: Tie) {
        if self.is_over() {
            return;
        }
        if wanted == 0 {
            return self.seat(guest + 1);
        }
        let Some(&bank) = self.room.hardware.banks.get(position) else { return };
        let Guest { kind, position: item, gpus: all_gpus, cores: all_cores, .. } =
            self.packer.guests[guest];
        let elsewhere =
            matches!(tie, Tie::OnlyOn(socket) if bank.socket.is_some_and(|own| own != socket));
        let usable = !elsewhere && kind.is_none_or(|kind| kind == bank.kind);
        for gpus in (1..=if usable { wanted.min(self.available(guest, position)) } else { 0 }).rev()
        {
            let (column, cores) =
                match (bank.socket.map(|socket| self.room.hardware.cores_at(socket)), tie) {
                    (Some(column), Tie::CoresEach(each)) => (column, each * gpus),
                    (Some(column), Tie::Loose)
                        if item.is_some() && self.core_sockets != CoreSockets::AnySocket =>
                    {
                        (
                            column,
                            if gpus == all_gpus && self.is_confined(all_gpus) {
                                all_cores
                            } else {
                                1
                            },
                        )
                    }
                    _ => (position, 0),
                };
            if cores == 0 || cores <= self.available(guest, column).min(self.cores_owed(guest)) {
                self.take(guest, position, gpus);
                self.take(guest, column, cores);
                self.spread(guest, position + 1, wanted - gpus, tie);
                self.take(guest, column, -cores);
                self.take(guest, position, -gpus);
            }
        }
        self.spread(guest, position + 1, wanted, tie);
    }

    /// Whether a guest whose GPUs are all on one socket has to take its cores there too.
    fn is_confined(&self, gpus: Count) -> bool {
        self.core_sockets == CoreSockets::SupplyingSockets
            || (self.core_sockets == CoreSockets::OfferingSockets && gpus == 1)
    }

    /// Unreserved at the latest start, with what has been given out so far.
    fn spare(&self, column: usize) -> Count {
        let last = (0..self.packer.guests.len()).filter(|&guest| self.packer.guests[guest].is_last);
        self.room.unreserved()[column] - last.map(|guest| self.taken(guest, column)).sum::<Count>()
    }

    /// Every GPU has its holder. Tries each choice of how many GPUs each socket may strand, and
    /// deals the other cores.
    fn finish(&mut self) {
        let hardware = &self.room.hardware;
        let mut certain = 0;
        self.packer.steps += self.packer.guests.len();
        self.packer.exposed.clear();
        if self.counts_stranded {
            let last =
                (0..self.packer.guests.len()).filter(|&guest| self.packer.guests[guest].is_last);
            let (owed, mut spare_cores): (Count, Count) =
                (last.map(|guest| self.cores_owed(guest)).sum(), 0);
            let spare_gpus = |search: &Self, socket: Option<usize>| {
                let near =
                    hardware.banks.iter().enumerate().filter(|(_, bank)| bank.socket == socket);
                near.map(|(column, _)| search.spare(column)).sum::<Count>().max(0)
            };
            for socket in 0..hardware.sockets {
                let cores = self.spare(hardware.cores_at(socket)).max(0);
                let gpus = spare_gpus(self, Some(socket));
                spare_cores += cores;
                certain += (gpus - cores).max(0);
                let spare = (cores - gpus).max(0);
                let at_risk = gpus.min(cores).min(owed - spare);
                self.packer.exposed.extend((at_risk > 0).then_some(Exposed {
                    socket,
                    spare,
                    at_risk,
                }));
            }
            certain += (spare_gpus(self, None) - (spare_cores - owed).max(0)).max(0);
        }
        let mut ways = 1;
        let all_exposed = self.packer.exposed.len();
        self.packer.exposed.retain(|exposed| {
            let with = ways * (exposed.at_risk as usize + 1);
            ways = if with <= MOST_WAYS_TO_STRAND { with } else { ways };
            with <= MOST_WAYS_TO_STRAND
        });
        let complete = self.packer.exposed.len() == all_exposed;
        self.note_reach();
        for way in 0..ways {
            let mut stranded = certain;
            let mut digits = way as Count;
            self.packer.allowance.clear();
            self.packer
                .allowance
                .resize(hardware.sockets, Count::MAX / (hardware.sockets as Count + 1));
            for position in 0..self.packer.exposed.len() {
                let Exposed { socket, spare, at_risk } = self.packer.exposed[position];
                let here = digits % (at_risk + 1);
                digits /= at_risk + 1;
                stranded += here;
                if here < at_risk {
                    self.packer.allowance[socket] = spare + here;
                }
            }
            if self.best.is_none_or(|(least, _)| (stranded as usize) < least) {
                let dealt = self.deal();
                if dealt || self.could_be_dealt() {
                    self.best = Some((stranded as usize, dealt && complete));
                }
            }
        }
    }

    fn note_reach(&mut self) {
        let sockets = self.room.hardware.sockets;
        self.packer.reached.clear();
        self.packer.reached.resize(self.packer.guests.len() * sockets, true);
        for guest in 0..self.packer.guests.len() {
            let Guest { gpus, kind, claim, position, .. } = self.packer.guests[guest];
            if self.core_sockets == CoreSockets::AnySocket || gpus == 0 || position.is_none() {
                continue;
            }
            let banks = self
                .room
                .hardware
                .banks
                .iter()
                .enumerate()
                .filter(|(_, bank)| Some(bank.kind) == kind);
            let taken = &self.packer.taken[guest * self.width..];
            // The controller takes a socket only while it lacks GPUs.
            let may_take_more = self.core_sockets == CoreSockets::OfferingSockets
                && (banks.clone().filter(|(column, _)| taken[*column] > 0).count() as Count) < gpus;
            let free = self.room.stock(self.room.frame.own_limits[claim][0]);
            let reached = &mut self.packer.reached[guest * sockets..][..sockets];
            reached.fill(false);
            for (_, bank) in banks
                .filter(|(column, _)| taken[*column] > 0 || (may_take_more && free[*column] > 0))
            {
                match bank.socket {
                    Some(socket) => reached[socket] = true,
                    None => reached.fill(true),
                }
            }
        }
    }

    fn open_to(&self, guest: usize, socket: usize) -> Count {
        if !self.packer.reached[guest * self.room.hardware.sockets + socket] {
            return 0;
        }
        let allowance = if self.packer.guests[guest].is_last {
            self.packer.allowance[socket]
        } else {
            Count::MAX
        };
        self.available(guest, self.room.hardware.cores_at(socket)).min(allowance).max(0)
    }

    fn give(&mut self, guest: usize, socket: usize, cores: Count) {
        self.take(guest, self.room.hardware.cores_at(socket), cores);
        self.packer.allowance[socket] -= if self.packer.guests[guest].is_last { cores } else { 0 };
    }

    /// Greedily, with those first that have a single socket, and each from the socket that has
    /// most.
    fn deal(&mut self) -> bool {
        let sockets = self.room.hardware.sockets;
        let guests = self.packer.guests.len();
        let mut succeeded = true;
        'dealing: for confined_only in [true, false] {
            for guest in 0..guests {
                let mut owed = self.cores_owed(guest);
                while owed > 0 {
                    let offers = (0..sockets).map(|socket| (self.open_to(guest, socket), socket));
                    let (choices, (open, socket)) = offers
                        .fold((0, (0, 0)), |(choices, most), offer| {
                            (choices + offer.0.min(1), most.max(offer))
                        });
                    if choices > 1 && confined_only {
                        break;
                    }
                    if open == 0 {
                        succeeded = false;
                        break 'dealing;
                    }
                    self.give(guest, socket, open.min(owed));
                    self.packer.dealt.push((guest, socket, open.min(owed)));
                    owed -= open.min(owed);
                }
            }
        }
        if succeeded {
            self.packer.best_taken.clone_from(&self.packer.taken);
        }
        while let Some((guest, socket, cores)) = self.packer.dealt.pop() {
            self.give(guest, socket, -cores);
        }
        succeeded
    }

    /// Hall's condition, for all sockets and for each guest's own: those confined to them must fit
    /// in them.
    fn could_be_dealt(&self) -> bool {
        let packer = &*self.packer;
        let hardware = &self.room.hardware;
        let owed = (0..packer.guests.len()).filter(|&guest| self.cores_owed(guest) > 0);
        owed.clone().map(Some).chain([None]).all(|definer| {
            let inside =
                |socket: usize| definer.is_none_or(|guest| self.open_to(guest, socket) > 0);
            let is_confined = |&guest: &usize| {
                (0..hardware.sockets)
                    .all(|socket| inside(socket) || self.open_to(guest, socket) == 0)
            };
            let confined = owed.clone().filter(is_confined);
            (0..packer.limits.len()).map(|row| row * self.width).all(|row| {
                let draws = |&guest: &usize| {
                    let (first, last) = packer.guests[guest].rows;
                    packer.rows[first..last].contains(&row)
                };
                [false, true].into_iter().all(|last_only| {
                    let members = confined
                        .clone()
                        .filter(draws)
                        .filter(|&guest| !last_only || packer.guests[guest].is_last);
                    let offered =
                        (0..hardware.sockets).filter(|&socket| inside(socket)).map(|socket| {
                            let left = packer.left[row + hardware.cores_at(socket)];
                            if last_only { left.min(packer.allowance[socket]) } else { left }
                        });
                    members.map(|guest| self.cores_owed(guest)).sum::<Count>() <= offered.sum()
                })
            })
        })
    }
}
