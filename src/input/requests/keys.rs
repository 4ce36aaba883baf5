//! Every key of a request, each declared once.
//!
//! A [`RequestKey`] makes a key known, reads it, writes it for `export` and for repairs, and puts
//! it into the JSON Schema. Keys that cannot stand together are listed in `contradictions.rs`, and
//! any other rule that involves several belongs in `request.rs`.

mod access;
mod amounts;
mod places;
mod timing;

use itertools::Itertools;
use serde_yaml::{Mapping, Value};

use super::context::{Context, Given};
use super::values;
use crate::cluster::{Cluster, Flag, IdSet};
use crate::input::InputError;
use crate::input::values::truth;
use crate::input::yaml::{Form, Key, Keys, Section, optional};
use crate::request::{Request, Shape, Start};

struct RequestKey {
    name: &'static str,
    form: Form,
    /// What an editor shows for it.
    description: &'static str,
    /// Puts the value into the request. It is called only if the entry has the key.
    read: fn(&mut Request, &Given<'_>) -> Result<(), InputError>,
    /// The value to write, or `None` where the request has the default.
    write: fn(&Request, &Cluster) -> Option<Value>,
}

const OTHERS: &[RequestKey] = &[
    RequestKey {
        name: "flags",
        form: Form::TEXTS,
        description: "Of flex, ignore_jobs, magnetic, maint, no_hold_jobs_after_end, purge_comp, \
             replace, replace_down, static_alloc, time_float and user_delete.",
        read: |request, given| {
            request.flags.extend(given.each(|name| values::flag(name, given.cluster()))?);
            Ok(())
        },
        write: |request, _| {
            let flags = request.flags.iter().filter(|&&flag| flag != Flag::Overlap);
            list(&flags.map(|flag| flag.name().to_lowercase()).collect_vec())
        },
    },
    RequestKey {
        name: "optional",
        form: Form::Truth,
        description: "It may be left out.",
        read: |request, given| {
            request.optional = given.one(truth)?.then_some(0);
            Ok(())
        },
        write: |request, _| request.optional.map(|_| true.into()),
    },
    RequestKey {
        name: "priority",
        form: Form::AtLeast(i32::MIN),
        description: "Among optional requests, higher goes first.",
        read: |request, given| {
            let priority = given.one(values::priority)?;
            if request.optional.is_none() {
                return Err(given.error("only optional requests have one; add `optional: true`"));
            }
            request.optional = Some(priority);
            Ok(())
        },
        write: |request, _| request.optional.filter(|&priority| priority != 0).map(Value::from),
    },
    RequestKey {
        name: "comment",
        form: Form::Text,
        description: "Free text, such as a ticket number, that is kept on the reservation.",
        read: |request, given| {
            request.label.remark = Some(given.one(values::comment)?);
            Ok(())
        },
        write: |request, _| request.label.remark.clone().map(Value::from),
    },
];

/// The keys that an entry under `maintenance` takes. Only it takes the second.
const OF_MAINTENANCE: [&str; 18] = [
    "nodes",
    "at_most",
    "partition",
    "features",
    "exclude",
    "start",
    "not_before",
    "end_by",
    "duration",
    "end",
    "recur",
    "users",
    "accounts",
    "groups",
    "everyone",
    "may_overlap",
    "flags",
    "comment",
];

/// Keys are read and written in this order, so a key's reader can rely on those before it.
fn table() -> impl Iterator<Item = &'static RequestKey> {
    [access::KEYS, amounts::KEYS, places::KEYS, timing::KEYS, OTHERS].into_iter().flatten()
}

fn declared(is_wanted: fn(&str) -> bool) -> Vec<Key> {
    let declare =
        |key: &RequestKey| Key { description: key.description, ..optional(key.name, key.form) };
    table().filter(|key| is_wanted(key.name)).map(declare).collect()
}

pub(in crate::input) const REQUEST_KEYS: Keys = Keys {
    title: "RequestEntry",
    description: "",
    list: || declared(|name| name != OF_MAINTENANCE[1]),
};

/// A study can edit an entry of either list.
pub(in crate::input) const EDIT_KEYS: Keys =
    Keys { title: "EntryEdit", description: "", list: || declared(|_| true) };

pub(super) const MAINTENANCE_KEYS: Keys = Keys {
    title: "MaintenanceEntry",
    description: "",
    list: || declared(|name| OF_MAINTENANCE.contains(&name)),
};

/// The keys that an entry takes once a study has changed it.
pub(in crate::input) fn keys_like(entry: Option<&Section<'_>>) -> &'static Keys {
    let is_maintenance = entry.is_some_and(|entry| entry.takes(OF_MAINTENANCE[1]));
    if is_maintenance { &MAINTENANCE_KEYS } else { &REQUEST_KEYS }
}

/// An entry under `maintenance` in which every key has its default.
fn maintenance(name: &str, cluster: &Cluster) -> Request {
    Request {
        shape: Shape { whole_node: true, ..Shape::default() },
        nodes: Some(IdSet::range(0..cluster.nodes.len())),
        start: Start::Earliest,
        flags: [Flag::Maintenance].into(),
        ..Request::named(name)
    }
}

/// The request that the entry's wanted keys give, with the defaults of all others.
pub(super) fn read(
    context: Context<'_>,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Request, InputError> {
    let name = &context.section.name;
    let mut request = if context.is_maintenance() {
        maintenance(name, context.cluster)
    } else {
        Request::named(name)
    };
    for key in table().filter(|key| is_wanted(key.name) && context.section.has(key.name)) {
        (key.read)(&mut request, &Given { key: key.name, context })?;
    }
    Ok(request)
}

/// The request as the keys of an entry under `reservations`, without those that have their
/// defaults.
pub(crate) fn written_keys(cluster: &Cluster, request: &Request) -> Mapping {
    // Every field is named, so that a new one does not compile until it is listed here. List it
    // once a key writes it. The name and the set are written by the file.
    let Request {
        name: _,
        access: _,
        qos: _,
        allowed_partitions: _,
        shape: Shape { whole_node: _, cores: _, gpus: _, memory: _, affinity: _ },
        total: _,
        shards: _,
        licenses: _,
        nodes: _,
        node_count: _,
        partition: _,
        features: _,
        exclude: _,
        together: _,
        apart_from: _,
        may_overlap: _,
        start: _,
        not_before: _,
        end_by: _,
        length: _,
        recurrence: _,
        calendar: _,
        at_most: _,
        flags: _,
        optional: _,
        label: _,
    } = request;
    let written = |key: &RequestKey| Some((key.name.into(), (key.write)(request, cluster)?));
    table().filter_map(written).collect()
}

/// The same for an entry under `maintenance`. `None` if such an entry cannot say all of it.
pub(crate) fn written_maintenance(cluster: &Cluster, request: &Request) -> Option<Mapping> {
    let mut plain = request.is_maintenance().then(|| request.clone())?;
    plain.flags.remove(&Flag::Maintenance);
    plain.shape.whole_node = false;
    if plain.access.is_root_only() {
        plain.access.users.clear();
    }
    let mut keys = written_keys(cluster, &plain);
    keys.entry("start".into()).or_insert("now".into());
    let is_taken = |key: &Value| key.as_str().is_some_and(|key| OF_MAINTENANCE.contains(&key));
    keys.keys().all(is_taken).then_some(keys)
}

fn list(items: &[String]) -> Option<Value> {
    (!items.is_empty()).then(|| items.to_vec().into())
}
