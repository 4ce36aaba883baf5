//! The packings that pricing has made for one class. Prices change little from round to round, so
//! most come up again.

use rustc_hash::FxHashMap;

use super::load::Load;
use super::packing::Packed;

/// So many fill a hash table of 1,024 places, which is small enough to keep for every class.
const MAX_KEPT: usize = 896;
/// Larger patterns are rare, and would make every key longer.
const MAX_ITEMS: usize = 8;

/// Items in order, padded with `u16::MAX`.
type Key = [u16; MAX_ITEMS];

#[derive(Default)]
pub(in crate::solver::patterns) struct PackingCache(FxHashMap<Key, (Option<Packed>, usize)>);

impl PackingCache {
    /// As [`Load::pack`], with the steps that it took the first time.
    pub fn pack(&mut self, load: &mut Load<'_>) -> (Option<Packed>, usize) {
        let key = key_of(load);
        if let Some(known) = key.and_then(|key| self.0.get(&key)) {
            return *known;
        }
        let found = (load.pack(), load.packer.steps);
        if self.0.len() == MAX_KEPT {
            self.0.clear();
        }
        self.0.extend(key.map(|key| (key, found)));
        found
    }
}

fn key_of(load: &Load<'_>) -> Option<Key> {
    let mut key = [u16::MAX; MAX_ITEMS];
    for (position, &item) in load.items.iter().enumerate() {
        *key.get_mut(position)? = u16::try_from(item).ok().filter(|&item| item < u16::MAX)?;
    }
    key.sort_unstable();
    Some(key)
}
