//! Lists of generic resources, such as `gpu:h200:4(S:0-1),shard:16` or `gpu:h200:2(IDX:0,3)`.

use crate::cluster::{GpuType, Id, IdSet};
use crate::input::values;

/// No node has this many, MIG slices included.
const MOST_GPUS: usize = 1024;

pub(super) struct Entry<'a> {
    pub name: &'a str,
    pub kind: GpuType,
    count: &'a str,
    /// What stands in parentheses.
    detail: &'a str,
}

impl Entry<'_> {
    pub fn count(&self) -> Result<usize, String> {
        let count = values::count(self.detail.strip_prefix("CNT:").unwrap_or(self.count))?;
        if count > MOST_GPUS { Err(format!("{count} GPUs on one node is too many")) } else { Ok(count) }
    }

    pub fn is_zero(&self) -> bool {
        self.count == "0"
    }

    /// The ids after `label`, which is `S:` or `IDX:`.
    pub fn ids<T: Id>(&self, label: &str) -> Result<IdSet<T>, String> {
        values::ids(self.detail.strip_prefix(label).unwrap_or_default())
    }
}

pub(super) fn entries(list: &str) -> impl Iterator<Item = Entry<'_>> {
    let mut inside = false;
    let items = list.split(move |character| {
        inside = (inside || character == '(') && character != ')';
        character == ',' && !inside
    });
    items.filter(|item| !item.is_empty()).map(|item| {
        // `gpu:(null):2` has parentheses of its own, which are no detail.
        let opening = item.rfind('(').filter(|&at| item.ends_with(')') && &item[at..] != "(null)");
        let (head, detail) = opening.map_or((item, ""), |at| (&item[..at], &item[at + 1..item.len() - 1]));
        let mut words: Vec<&str> = head.split(':').filter(|word| !matches!(*word, "no_consume" | "(null)")).collect();
        let is_count = |word: &mut &str| word.trim_end_matches(['K', 'M', 'G']).parse::<u64>().is_ok();
        let count = if words.len() > 1 { words.pop_if(is_count) } else { None };
        let kind = GpuType(words.get(1).map(|kind| (*kind).to_owned()));
        Entry { name: words.first().unwrap_or(&""), kind, count: count.unwrap_or("1"), detail }
    })
}

pub(super) fn gpus(list: &str) -> impl Iterator<Item = Entry<'_>> {
    entries(list).filter(|entry| entry.name == "gpu")
}
