//! Ids and amounts, each its own type so that a core cannot be passed as a GPU.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use serde::{Serialize, Serializer};

pub(crate) trait Id: Copy + Ord {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(usize);

        impl Id for $name {
            fn new(index: usize) -> Self {
                Self(index)
            }

            fn index(self) -> usize {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id_type!(
    /// A core in Slurm's numbering: socket by socket, whatever the threads.
    CoreId
);
id_type!(
    /// A GPU's index on its node, as in `IDX:`.
    GpuId
);
id_type!(SocketId);
id_type!(NodeId);
id_type!(JobId);

pub(crate) type CoreSet = IdSet<CoreId>;
pub(crate) type GpuSet = IdSet<GpuId>;

#[derive(Clone)]
pub(crate) struct IdSet<T>(FixedBitSet, PhantomData<T>);

impl<T: Id> IdSet<T> {
    pub fn range(indices: Range<usize>) -> Self {
        let mut bits = FixedBitSet::with_capacity(indices.end);
        bits.insert_range(indices);
        Self(bits, PhantomData)
    }

    pub fn insert(&mut self, id: T) {
        if id.index() >= self.0.len() {
            self.0.grow((id.index() + 1).next_power_of_two().max(128));
        }
        self.0.insert(id.index());
    }

    pub fn insert_range(&mut self, indices: Range<usize>) {
        self.0.grow(indices.end);
        self.0.insert_range(indices);
    }

    pub fn count_in(&self, indices: Range<usize>) -> usize {
        self.0.count_ones(indices.start.min(self.0.len())..indices.end.min(self.0.len()))
    }

    pub fn contains(&self, id: T) -> bool {
        self.0.contains(id.index())
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + '_ {
        self.0.ones().map(T::new)
    }

    pub fn add(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }

    pub fn remove(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove(other);
        rest
    }

    pub fn within(&self, other: &Self) -> Self {
        let mut common = self.clone();
        common.0.intersect_with(&other.0);
        common
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn lowest(&self, count: usize) -> Self {
        let mut lowest = self.clone();
        if let Some(first_dropped) = self.0.ones().nth(count) {
            lowest.0.remove_range(first_dropped..);
        }
        lowest
    }

    pub fn filter(&self, keep: impl Fn(T) -> bool) -> Self {
        self.iter().filter(|&id| keep(id)).collect()
    }
}

impl<T> Default for IdSet<T> {
    fn default() -> Self {
        Self(FixedBitSet::new(), PhantomData)
    }
}

// By members, here and in the hash, since equal sets can differ in their spare capacity.
impl<T> PartialEq for IdSet<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0) && other.0.is_subset(&self.0)
    }
}

impl<T> Eq for IdSet<T> {}

impl<T> std::hash::Hash for IdSet<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.ones().for_each(|index| state.write_usize(index));
        state.write_u8(0);
    }
}

impl<T: Id> FromIterator<T> for IdSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| set.insert(id));
        set
    }
}

impl<T: Id> Serialize for IdSet<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.ones())
    }
}

/// Slurm's range notation, such as `0-3,8`.
impl<T> fmt::Display for IdSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self
            .0
            .ones()
            .map(|id| (id, id))
            .coalesce(|run, next| if next.0 == run.1 + 1 { Ok((run.0, next.1)) } else { Err((run, next)) });
        let mut words = runs.map(|(low, high)| if low == high { low.to_string() } else { format!("{low}-{high}") });
        f.write_str(&words.join(","))
    }
}

impl<T> fmt::Debug for IdSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

/// Memory as Slurm counts it: `1G` is 1024 of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct Megabytes(pub u64);

impl Megabytes {
    pub const GIGABYTE: u64 = 1024;

    pub fn times(self, count: usize) -> Self {
        Self(self.0.saturating_mul(count as u64))
    }

    /// What is left of this after `used`, and nothing if `used` is more.
    pub fn less(self, used: Self) -> Self {
        Self(self.0.saturating_sub(used.0))
    }

    pub fn whole_gigabytes(self) -> Self {
        Self(self.0 - self.0 % Self::GIGABYTE)
    }
}

impl std::ops::Add for Megabytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::iter::Sum for Megabytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0), |sum, amount| sum + amount)
    }
}

/// Exact, so that the text can go back into a request file.
impl fmt::Display for Megabytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(Self::GIGABYTE) {
            write!(f, "{}G", self.0 / Self::GIGABYTE)
        } else {
            write!(f, "{}M", self.0)
        }
    }
}
