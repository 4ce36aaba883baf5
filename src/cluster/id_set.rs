//! Sets of ids as bits. A large plan makes millions of them, so unlike the usual bit sets these
//! need no allocation for ids below 128, which covers the GPUs and sockets of nearly every node and
//! the cores of most.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Range;

use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::{CoreId, GpuId, Id};

pub(crate) type CoreSet = IdSet<CoreId>;
pub(crate) type GpuSet = IdSet<GpuId>;

type Word = u128;
const BITS: usize = Word::BITS as usize;

pub(crate) struct IdSet<T> {
    first: Word,
    /// These are the words for ids from 128 on. They can end in zeros.
    rest: Option<Box<[Word]>>,
    ids: PhantomData<T>,
}

/// The bits of the word at this position that lie in the range.
#[inline]
fn mask(indices: &Range<usize>, position: usize) -> Word {
    let below = |index: usize| match index.saturating_sub(position * BITS) {
        BITS.. => Word::MAX,
        bits => (1 << bits) - 1,
    };
    below(indices.end) & !below(indices.start)
}

impl<T> IdSet<T> {
    fn rest(&self) -> &[Word] {
        self.rest.as_deref().unwrap_or_default()
    }

    fn rest_mut(&mut self) -> &mut [Word] {
        self.rest.as_deref_mut().unwrap_or_default()
    }

    #[inline]
    fn word(&self, position: usize) -> Word {
        position
            .checked_sub(1)
            .map_or(self.first, |later| self.rest().get(later).copied().unwrap_or(0))
    }

    #[inline]
    fn word_mut(&mut self, position: usize) -> &mut Word {
        if position == 0 { &mut self.first } else { self.later_word_mut(position) }
    }

    fn later_word_mut(&mut self, position: usize) -> &mut Word {
        let later = position - 1;
        if later >= self.rest().len() {
            let mut longer = self.rest.take().unwrap_or_default().into_vec();
            longer.resize(position.next_power_of_two(), 0);
            self.rest = Some(longer.into());
        }
        &mut self.rest_mut()[later]
    }

    fn words(&self) -> usize {
        1 + self.rest().len()
    }

    fn indices(&self) -> impl Iterator<Item = usize> + '_ {
        let mut word = self.first;
        let mut position = 0;
        std::iter::from_fn(move || {
            while word == 0 {
                word = *self.rest().get(position)?;
                position += 1;
            }
            let bit = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(position * BITS + bit)
        })
    }

    #[inline]
    pub fn range(indices: Range<usize>) -> Self {
        let mut set = Self::default();
        set.insert_range(indices);
        set
    }

    #[inline]
    pub fn insert_range(&mut self, indices: Range<usize>) {
        for position in (indices.start / BITS..indices.end.div_ceil(BITS)).rev() {
            *self.word_mut(position) |= mask(&indices, position);
        }
    }

    #[inline]
    pub fn count_in(&self, indices: Range<usize>) -> usize {
        let positions = indices.start / BITS..indices.end.div_ceil(BITS).min(self.words());
        positions
            .map(|position| (self.word(position) & mask(&indices, position)).count_ones() as usize)
            .sum()
    }

    #[inline]
    pub fn len(&self) -> usize {
        (self.first.count_ones() + self.rest().iter().map(|word| word.count_ones()).sum::<u32>())
            as usize
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first == 0 && self.rest().iter().all(|&word| word == 0)
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.first |= other.first;
        for (later, word) in other.rest().iter().enumerate().rev() {
            *self.word_mut(later + 1) |= word;
        }
    }

    #[inline]
    pub fn remove(&mut self, other: &Self) {
        self.first &= !other.first;
        self.rest_mut().iter_mut().zip(other.rest()).for_each(|(own, theirs)| *own &= !theirs);
    }

    /// Returns the difference.
    #[inline]
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.remove(other);
        rest
    }

    /// Returns the intersection.
    pub fn within(&self, other: &Self) -> Self {
        let common = |(own, theirs): (&[Word], &[Word])| {
            own.iter().zip(theirs).map(|(a, b)| a & b).collect()
        };
        let rest = self.rest.as_deref().zip(other.rest.as_deref()).map(common);
        Self { first: self.first & other.first, rest, ids: PhantomData }
    }

    /// Whether the intersection has any id.
    pub fn meets(&self, other: &Self) -> bool {
        self.first & other.first != 0
            || self.rest().iter().zip(other.rest()).any(|(own, theirs)| own & theirs != 0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        (0..self.words()).all(|position| self.word(position) & !other.word(position) == 0)
    }

    /// Returns the `count` lowest ids, or all if there are fewer.
    pub fn lowest(&self, mut count: usize) -> Self {
        let mut lowest = self.clone();
        for position in 0..self.words() {
            let word = lowest.word_mut(position);
            let kept = count.min(word.count_ones() as usize);
            if kept < word.count_ones() as usize {
                *word ^= (0..kept).fold(*word, |higher, _| higher & (higher - 1));
            }
            count -= kept;
        }
        lowest
    }
}

impl<T: Id> IdSet<T> {
    #[inline]
    pub fn insert(&mut self, id: T) {
        *self.word_mut(id.index() / BITS) |= 1 << (id.index() % BITS);
    }

    #[inline]
    pub fn contains(&self, id: T) -> bool {
        self.word(id.index() / BITS) >> (id.index() % BITS) & 1 == 1
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + '_ {
        self.indices().map(T::new)
    }

    pub fn highest(&self) -> Option<T> {
        let top = |position| Some(position * BITS + self.word(position).checked_ilog2()? as usize);
        (0..self.words()).rev().find_map(top).map(T::new)
    }

    pub fn filter(&self, keep: impl Fn(T) -> bool) -> Self {
        self.iter().filter(|&id| keep(id)).collect()
    }
}

impl<T> Default for IdSet<T> {
    fn default() -> Self {
        Self { first: 0, rest: None, ids: PhantomData }
    }
}

impl<T> Clone for IdSet<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self { first: self.first, rest: self.rest.clone(), ids: PhantomData }
    }
}

// Equality and the hash go by the members, since equal sets can differ in their trailing zeros.
impl<T> PartialEq for IdSet<T> {
    fn eq(&self, other: &Self) -> bool {
        self.first == other.first
            && (1..self.words().max(other.words()))
                .all(|position| self.word(position) == other.word(position))
    }
}

impl<T> Eq for IdSet<T> {}

impl<T> Hash for IdSet<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.first.hash(state);
        self.rest()
            .iter()
            .enumerate()
            .filter(|(_, word)| **word != 0)
            .for_each(|word| word.hash(state));
    }
}

impl<T: Id> FromIterator<T> for IdSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(ids: I) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| set.insert(id));
        set
    }
}

impl<T> Serialize for IdSet<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.indices())
    }
}

/// Slurm's range notation, such as `0-3,8`.
impl<T> fmt::Display for IdSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.indices().map(|id| (id, id)).coalesce(|run, next| {
            if next.0 == run.1 + 1 { Ok((run.0, next.1)) } else { Err((run, next)) }
        });
        let mut words = runs
            .map(|(low, high)| if low == high { low.to_string() } else { format!("{low}-{high}") });
        f.write_str(&words.join(","))
    }
}

impl<T> fmt::Debug for IdSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::hash::{BuildHasher, RandomState};

    use super::*;

    #[test]
    fn it_agrees_with_an_ordered_set() {
        let mut rng = fastrand::Rng::with_seed(0);
        let hasher = RandomState::new();
        let plain = |set: &CoreSet| set.indices().collect::<BTreeSet<_>>();
        for _ in 0..2000 {
            let [(one, a), (other, b)] = [(); 2].map(|()| {
                let top = [4, 128, 129, 700][rng.usize(..4)];
                let run = rng.usize(..top)..rng.usize(..=top);
                let strays = [rng.usize(..top), rng.usize(..top)];
                let mut set: CoreSet = strays.into_iter().map(CoreId::new).collect();
                set.insert_range(run.clone());
                (set, run.chain(strays).collect::<BTreeSet<_>>())
            });
            let count = rng.usize(..300);
            let mut both = one.clone();
            both.add(&other);
            assert_eq!(plain(&both), &a | &b);
            assert_eq!(plain(&one.within(&other)), &a & &b);
            assert_eq!(plain(&one.without(&other)), &a - &b);
            assert_eq!(plain(&one.lowest(count)), a.iter().copied().take(count).collect());
            assert_eq!(one.meets(&other), !a.is_disjoint(&b));
            assert_eq!(one.is_subset(&other), a.is_subset(&b));
            assert_eq!(one.len(), a.len());
            assert_eq!(one.count_in(count / 2..count), a.range(count / 2..count).count());
            assert_eq!(one.highest().map(Id::index), a.last().copied());
            assert_eq!(one.contains(CoreId::new(count)), a.contains(&count));
            assert_eq!(one == other, a == b);
            assert_eq!(one.without(&other).is_empty(), a.is_subset(&b));
            let padded = both.without(&other);
            let plainly = one.without(&other);
            assert_eq!(padded, plainly);
            assert_eq!(hasher.hash_one(padded), hasher.hash_one(plainly));
        }
    }
}
