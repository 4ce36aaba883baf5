//! Resources that Slurm only counts: licences, and generic resources (GRES) other than GPUs.

use std::fmt;

use super::TresAmounts;

const UNITS: [char; 5] = ['K', 'M', 'G', 'T', 'P'];

/// An amount of a generic resource, such as `tmpdisk:100G` or `shard:a100:4`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Gres {
    pub name: String,
    pub kind: Option<String>,
    pub count: u64,
}

/// What one node has of a generic resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeGres {
    pub total: Gres,
    /// What its running jobs hold.
    pub used: u64,
    /// False under `no_consume`, where every job can have all of it.
    pub is_consumed: bool,
}

impl Gres {
    /// Reads `name[:type][:count]`, which may begin with `gres/` and have `=` before the count.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches("gres/").trim_start_matches("gres:");
        let mut words: Vec<&str> = text.split([':', '=']).collect();
        let count = words[1..].last().and_then(|word| Self::parse_count(word));
        words.truncate(words.len() - usize::from(count.is_some()));
        let (name, kind) = match words[..] {
            [name] if !name.is_empty() => (name, None),
            [name, kind] if !name.is_empty() && !kind.is_empty() => (name, Some(kind.to_owned())),
            _ => return None,
        };
        Some(Self { name: name.to_owned(), kind, count: count.unwrap_or(1) })
    }

    /// Each unit is 1024 of the one before.
    pub fn parse_count(text: &str) -> Option<u64> {
        let digits = text.trim_end_matches(char::is_alphabetic);
        let unit = text[digits.len()..].to_uppercase();
        let unit = unit.strip_suffix('B').filter(|unit| !unit.is_empty()).unwrap_or(&unit);
        let power = match unit.chars().collect::<Vec<_>>()[..] {
            [] => 0,
            [letter] => UNITS.iter().position(|&known| known == letter)? + 1,
            _ => return None,
        };
        digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
    }

    /// Shards and MPS are parts of GPUs.
    pub fn shares_gpus(&self) -> bool {
        matches!(self.name.as_str(), "shard" | "mps")
    }

    /// Whether a request for `wanted` can be given this.
    pub fn serves(&self, wanted: &Self) -> bool {
        self.name == wanted.name && (wanted.kind.is_none() || self.kind == wanted.kind)
    }

    /// The name with its type, as in `shard:a100`.
    pub fn label(&self) -> String {
        self.kind.as_ref().map_or(self.name.clone(), |kind| format!("{}:{kind}", self.name))
    }

    /// Writes a count in the largest unit that is exact.
    pub fn amount(count: u64) -> String {
        let power = (count.trailing_zeros() as usize / 10).min(UNITS.len());
        match power {
            _ if count == 0 => "0".into(),
            0 => count.to_string(),
            _ => format!("{}{}", count >> (10 * power), UNITS[power - 1]),
        }
    }
}

impl fmt::Display for Gres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.label(), Self::amount(self.count))
    }
}

/// Reads a list such as `matlab:2,ansys`. `None` if it is no such list.
pub(crate) fn licenses(list: &str) -> Option<TresAmounts> {
    let mut amounts = TresAmounts::new();
    for entry in list.split([',', ';']).filter(|entry| !entry.is_empty()) {
        let (name, count) = entry.split_once([':', '=']).unwrap_or((entry, "1"));
        *amounts.entry(name.to_owned()).or_default() += u64::from(count.parse::<u32>().ok()?);
    }
    Some(amounts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_is_written_as_it_is_read() {
        for (typed, written) in [
            ("tmpdisk:100G", "tmpdisk:100G"),
            ("gres/tmpdisk=107374182400", "tmpdisk:100G"),
            ("gres:shard:a100:4", "shard:a100:4"),
            ("pfsdir:scratch", "pfsdir:scratch:1"),
            ("lscratch:2kb", "lscratch:2K"),
            ("fpga", "fpga:1"),
        ] {
            assert_eq!(Gres::parse(typed).unwrap().to_string(), written);
        }
        for typed in ["", ":4", "a:b:c", "a::4", "a:b:99999999999P"] {
            assert_eq!(Gres::parse(typed), None, "{typed}");
        }
    }
}
