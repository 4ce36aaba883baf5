//! Slurm's notation for lists of nodes, such as `gpu[01-04,07],login`.

use indexmap::IndexMap;
use itertools::Itertools;

/// Far above the largest clusters, and low enough that a typo cannot exhaust memory.
const MAX_NAMES: usize = 200_000;
/// No host name is longer than this.
const MAX_NAME_LENGTH: usize = 255;
/// A number of this many digits always fits a `u64`.
const MAX_DIGITS: usize = 18;

/// Consecutive numbers, each padded with zeros to the same least width.
#[derive(Clone, Copy)]
struct NumberRange {
    low: u64,
    high: u64,
    width: usize,
}

/// The names, in the order of `scontrol show hostnames`.
pub(crate) fn expand(list: &str) -> Result<Vec<String>, String> {
    if is_one_name(list) {
        return Ok(vec![list.to_owned()]);
    }
    let mut names = Vec::with_capacity(count(list)?);
    for pattern in split_outside_brackets(list)? {
        names.extend(expand_pattern(pattern)?);
    }
    Ok(names)
}

/// How many names the list has, without making them.
pub(crate) fn count(list: &str) -> Result<usize, String> {
    if is_one_name(list) {
        return Ok(1);
    }
    let mut total = 0_u64;
    for pattern in split_outside_brackets(list)? {
        let mut names = 1_u64;
        let mut length = pattern.split(['[', ']']).step_by(2).map(str::len).sum::<usize>();
        for ranges in pattern.split(['[', ']']).skip(1).step_by(2) {
            let ranges: Vec<_> = ranges.split(',').map(parse_range).try_collect()?;
            let counts = ranges.iter().map(|range| range.high - range.low + 1);
            names = names.saturating_mul(counts.fold(0, u64::saturating_add));
            length += ranges[0].width;
        }
        if length > MAX_NAME_LENGTH {
            return Err(format!("a name is longer than {MAX_NAME_LENGTH} characters"));
        }
        total = total.saturating_add(names);
    }
    let within_limit = usize::try_from(total).ok().filter(|&total| total <= MAX_NAMES);
    within_limit.ok_or_else(|| format!("it names more than the limit of {MAX_NAMES} nodes"))
}

fn is_one_name(list: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&list.len())
        && list
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'))
}

/// The controller's order of nodes, in which `n9` comes before `n10`.
pub(crate) fn sort_key(name: &str) -> Vec<(String, usize, String)> {
    let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit());
    let key = |run: &[u8]| {
        let text = String::from_utf8_lossy(run).into_owned();
        match run[0] {
            // Numbers with leading zeros compare digit by digit, and others by their value.
            b'0' => ("0".to_owned(), 0, text),
            b'1'..=b'9' => ("0".to_owned(), run.len(), text),
            _ => (text, 0, String::new()),
        }
    };
    runs.map(key).collect()
}

fn split_outside_brackets(list: &str) -> Result<Vec<&str>, String> {
    let mut patterns = Vec::new();
    let mut from = 0;
    let mut inside = false;
    for (at, character) in list.char_indices() {
        match character {
            '[' if inside => return Err("brackets cannot be nested".into()),
            ']' if !inside => return Err("a `]` has no `[`".into()),
            '[' | ']' => inside = !inside,
            ',' | ' ' | '\t' | '\n' if !inside => {
                patterns.push(&list[from..at]);
                from = at + 1;
            }
            _ => {}
        }
    }
    if inside {
        return Err("a `[` is not closed".into());
    }
    patterns.push(&list[from..]);
    patterns.retain(|pattern| !pattern.is_empty());
    Ok(patterns)
}

fn expand_pattern(pattern: &str) -> Result<Vec<String>, String> {
    // Brackets are balanced and flat here, so the pieces alternate between text and ranges.
    let pieces = pattern.split(['[', ']']).collect_vec();
    let mut names = vec![pieces[0].to_owned()];
    for (position, (ranges, text)) in pieces[1..].iter().tuples().enumerate() {
        let mut endings = Vec::new();
        for range in ranges.split(',') {
            let NumberRange { low, high, width } = parse_range(range)?;
            endings.extend((low..=high).map(|number| format!("{number:0width$}{text}")));
        }
        // In Slurm the last bracket counts fastest, then the first, then the second.
        names = if position + 1 == pieces.len() / 2 {
            names
                .iter()
                .cartesian_product(&endings)
                .map(|(name, ending)| format!("{name}{ending}"))
                .collect()
        } else {
            endings
                .iter()
                .cartesian_product(&names)
                .map(|(ending, name)| format!("{name}{ending}"))
                .collect()
        };
    }
    Ok(names)
}

fn parse_range(range: &str) -> Result<NumberRange, String> {
    let range = range.trim();
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let number = |digits: &str| {
        let plain = digits.len() <= MAX_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits
            .parse::<u64>()
            .ok()
            .filter(|_| plain)
            .ok_or_else(|| format!("`{range}` is not a number or a range"))
    };
    let low = number(first)?;
    let high = number(last)?;
    if low > high {
        return Err(format!("the range `{range}` runs backwards"));
    }
    Ok(NumberRange { low, high, width: first.len() })
}

/// Folds names into one list. Prefixes keep the order in which they first appear, and padding is
/// kept.
pub(crate) fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut groups: IndexMap<(&str, bool), Vec<(usize, u64)>> = IndexMap::new();
    for name in names {
        let prefix = name.trim_end_matches(|character: char| character.is_ascii_digit());
        let digits = &name[prefix.len()..];
        match digits.parse().ok().filter(|_| digits.len() <= MAX_DIGITS) {
            Some(number) => groups.entry((prefix, true)).or_default().push((digits.len(), number)),
            None => drop(groups.entry((name, false)).or_default()),
        }
    }
    groups.into_iter().map(|((prefix, _), numbers)| fold_group(prefix, numbers)).join(",")
}

fn fold_group(prefix: &str, mut numbers: Vec<(usize, u64)>) -> String {
    numbers.sort_unstable();
    numbers.dedup();
    match numbers[..] {
        [] => return prefix.to_owned(),
        [(width, number)] => return format!("{prefix}{number:0width$}"),
        _ => {}
    }
    let singles =
        numbers.into_iter().map(|(width, number)| NumberRange { low: number, high: number, width });
    let runs = singles.coalesce(|run, next| {
        let has_same_padding = || format!("{:01$}", next.low, run.width).len() == next.width;
        if next.low == run.high + 1 && has_same_padding() {
            Ok(NumberRange { high: next.high, ..run })
        } else {
            Err((run, next))
        }
    });
    let mut ranges = runs.map(|NumberRange { low, high, width }| {
        if low == high { format!("{low:0width$}") } else { format!("{low:0width$}-{high:0width$}") }
    });
    format!("{prefix}[{}]", ranges.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expands_padding_and_several_brackets() {
        assert_eq!(expand("n[08-10],login").unwrap(), ["n08", "n09", "n10", "login"]);
        assert_eq!(expand("r[1-2]n[3,5]").unwrap(), ["r1n3", "r1n5", "r2n3", "r2n5"]);
        assert_eq!(expand("a[1-2]b[1-2]c[1]").unwrap(), ["a1b1c1", "a2b1c1", "a1b2c1", "a2b2c1"]);
    }

    #[test]
    fn refuses_what_is_malformed_or_huge() {
        for bad in
            ["n[1", "n1]", "n[[1]]", "n[]", "n[3-1]", "n[a]", "n[1-999999999]", "a[1-999]b[1-999]"]
        {
            assert!(expand(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn folds_across_a_change_of_width() {
        assert_eq!(fold(["n9", "n10", "n12", "gpu01", "gpu02", "n"]), "n[9-10,12],gpu[01-02],n");
    }

    #[test]
    fn folding_then_expanding_gives_the_same_names() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut name = |_| {
                let width = rng.usize(1..4);
                format!("{}{:0width$}", ["n", "r1c", "gpu-"][rng.usize(..3)], rng.usize(..14))
            };
            let names: Vec<String> = (0..20).map(&mut name).sorted().dedup().collect();
            let folded = fold(names.iter().map(String::as_str));
            assert_eq!(
                expand(&folded).unwrap().into_iter().sorted().collect_vec(),
                names,
                "{folded}"
            );
        }
    }
}
