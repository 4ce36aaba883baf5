//! The values that only a request's keys take. Each error is the cause alone, and the caller adds
//! the place.

use itertools::Itertools;

use super::context::{Context, Given};
use crate::cluster::{self, Cluster, Comment, Flag, Megabytes, Recurrence, TresAmounts};
use crate::input::error::suggestion;
use crate::input::yaml::word;
use crate::input::{InputError, names, values};
use crate::request::{Request, Together};

/// Each of these gives up a guarantee, which the plan then says.
const LOOSENING_FLAGS: [Flag; 6] = [
    Flag::Flex,
    Flag::IgnoreJobs,
    Flag::Maintenance,
    Flag::Replace,
    Flag::ReplaceDown,
    Flag::TimeFloat,
];

/// Longer comments are taken for a mistake.
const LONGEST_COMMENT: usize = 1000;

pub(super) fn positive_count(text: &str) -> Result<usize, String> {
    match values::count(text)? {
        0 => Err("must be at least 1".into()),
        count => Ok(count),
    }
}

pub(super) fn positive_memory(text: &str) -> Result<Megabytes, String> {
    match values::memory(text)? {
        Megabytes(0) => Err("must be more than 0".into()),
        size => Ok(size),
    }
}

pub(super) fn priority(text: &str) -> Result<i32, String> {
    text.parse().map_err(|_| format!("`{text}` is not a whole number"))
}

/// A table such as `{matlab: 6}`, or Slurm's own `matlab:6,ansys`.
pub(super) fn licenses(given: &Given<'_>) -> Result<TresAmounts, InputError> {
    let section = given.context.section;
    let mut licenses = TresAmounts::new();
    if section.get(given.key).is_some_and(|value| value.as_mapping().is_some()) {
        let table = section.table(given.key)?.expect("it has the key");
        for name in table.members.keys() {
            licenses.insert(name.clone(), table.required(name, positive_count)? as u64);
        }
    } else {
        let read = |list: &str| {
            let found = cluster::licenses(list).filter(|all| all.values().all(|&count| count > 0));
            Ok(Vec::from_iter(found.ok_or("expected a table such as {matlab: 6}")?))
        };
        licenses.extend(given.expanded(read)?);
    }
    let known = given.cluster().settings.licenses.as_ref();
    for name in licenses.keys() {
        names::usable(name).map_err(|cause| given.error(&cause))?;
        // The licences of a server, such as `matlab@flex`, are in no configuration.
        if let Some(known) = known.filter(|known| !known.contains_key(name) && !name.contains('@'))
        {
            let hint = suggestion(name, known.keys().map(String::as_str));
            return Err(given.error(&format!("there is no licence `{name}`{hint}")));
        }
    }
    Ok(licenses)
}

pub(super) fn together(
    text: &str,
    request: &Request,
    cluster: &Cluster,
) -> Result<Together, String> {
    let together: Together = word(text)?;
    if together != Together::Any && together.network(cluster, request).is_none() {
        let units = if together == Together::Switch { "switches" } else { "blocks" };
        return Err(format!(
            "the state shows no {units}; give --state the output of `scontrol show topology`, or \
             topology.conf"
        ));
    }
    Ok(together)
}

/// Of the operators in Slurm's constraints only `&` is taken, since a node must have every feature.
pub(super) fn features(list: &str) -> Result<Vec<String>, String> {
    let feature = |text: &str| {
        if text.is_empty() || text.contains(['|', '[', '(', '*', ' ']) {
            return Err(format!("`{text}`: list the features that a node must all have"));
        }
        Ok(text.to_owned())
    };
    list.split([',', '&']).map(str::trim).map(feature).collect()
}

/// The name of another request or of an existing reservation.
pub(super) fn other_name(name: &str, context: &Context<'_>) -> Result<String, String> {
    let requests = context.request_names.iter().copied();
    let allowed = context.allowances.names.iter().map(String::as_str);
    let existing = context.cluster.reservations.iter();
    let existing = existing.flat_map(|held| held.label.entry.iter().chain([&held.name]));
    let existing = existing.map(String::as_str);
    let others =
        requests.chain(allowed).chain(existing).filter(|other| *other != context.section.name);
    if others.clone().any(|other| other == name) {
        return Ok(name.to_owned());
    }
    let hint = suggestion(name, others.unique());
    Err(format!("no other request or reservation is called `{name}`{hint}"))
}

pub(super) fn recurrence(text: &str) -> Result<Recurrence, String> {
    Recurrence::named(text).ok_or_else(|| {
        let hint = suggestion(text, Recurrence::ALL.map(Recurrence::name));
        format!("unknown value `{text}`{hint}")
    })
}

pub(super) fn flag(text: &str, cluster: &Cluster) -> Result<Flag, String> {
    let name = if text.eq_ignore_ascii_case("maintenance") { "maint" } else { text };
    let taken = || Flag::HARMLESS.into_iter().chain(LOOSENING_FLAGS);
    match Flag::named(&name.replace('-', "_")) {
        Some(Flag::UserDelete) if !cluster.release.has_user_delete() => {
            Err(format!("Slurm {} has no {text}", cluster.release))
        }
        Some(flag) if taken().contains(&flag) => Ok(flag),
        Some(Flag::Overlap) => Err(format!(
            "{text} would let it take from any reservation; name them in `may_overlap`"
        )),
        Some(Flag::AnyNodes) => {
            Err(format!("{text} is set for a request that has `licenses` and no cores"))
        }
        Some(_) => Err(format!("in place of {text}, give `nodes`, which can be ALL")),
        None if Recurrence::named(text).is_some() => {
            Err(format!("write `recur: {}`", text.to_lowercase()))
        }
        None => {
            let names = taken().map(|flag| flag.name().to_lowercase()).collect_vec();
            let hint = suggestion(text, names.iter().map(String::as_str));
            Err(format!("`{text}` is not a flag that scarve sets{hint}"))
        }
    }
}

/// `scontrol` prints a comment unescaped, on a line that scarve's own words share.
pub(super) fn comment(text: &str) -> Result<String, String> {
    let comment = text.split_whitespace().join(" ");
    if comment.contains(char::is_control) {
        Err("it has a control character".into())
    } else if comment.contains(Comment::MARK) {
        Err(format!("`{}` is how scarve begins its own part of a comment", Comment::MARK))
    } else if comment.len() > LONGEST_COMMENT {
        Err(format!("it is longer than the limit of {LONGEST_COMMENT} bytes"))
    } else {
        Ok(comment)
    }
}
