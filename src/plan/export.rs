//! Existing reservations as the requests that they meet.

use itertools::Itertools;

use crate::cluster::{Access, Cluster, Extent, Flag, IdSet, Label, Reservation};
use crate::plan::existing;
use crate::request::{Gpus, Length, Request, Shape, Start, Total};

/// The error says why no request describes it.
pub(crate) fn request_of(cluster: &Cluster, held: &Reservation) -> Result<Request, String> {
    let request = without_amounts(cluster, held)?;
    let met = |request: Request| {
        let differences = existing::differences(cluster, &request, held);
        match differences.iter().find(|one| one.key != existing::UNFINISHED) {
            None => Ok(request),
            Some(one) => Err(format!("a request cannot ask for its {}, {}", one.key, one.found)),
        }
    };
    if held.nodes.is_empty() {
        return met(request);
    }
    let per_node = shape_of(held, held.nodes.len(), "on each node");
    let per_node = per_node.and_then(|shape| met(Request { shape, ..request.clone() }));
    if per_node.is_ok() || held.gpu_count() == 0 {
        return per_node;
    }
    let per_gpu = shape_of(held, held.gpu_count(), "for each GPU")?;
    let shape = Shape { memory: existing::budget_per_gpu(held), ..per_gpu };
    met(Request { shape, total: Some(Total::of(held.gpu_count())), ..request })
}

fn without_amounts(cluster: &Cluster, held: &Reservation) -> Result<Request, String> {
    let list = |key| {
        held.setting(key).map_or(Vec::new(), |list| list.split(',').map(str::to_owned).collect())
    };
    let (qos, allowed_partitions) = (list("QOS"), list("AllowedPartitions"));
    if held.nodes.is_empty() && held.licenses().is_empty() {
        return Err("it has no nodes".into());
    } else if held.has(Flag::AnyNodes) && !held.nodes.is_empty() {
        return Err("it has ANY_NODES beside nodes, which scarve never sets".into());
    } else if held.access == Access::default() && qos.is_empty() && allowed_partitions.is_empty() {
        return Err("it names no users, accounts or groups".into());
    }
    let nodes = held.nodes.iter().copied().collect::<IdSet<_>>();
    // In a request, the partition also limits the nodes.
    let has_the_nodes =
        |name: &String| cluster.partition(name).is_some_and(|home| nodes.is_subset(&home.nodes));
    // Slurm sets REPLACE_DOWN by itself wherever it has chosen the nodes.
    let is_replaced_on_purpose = held.is_whole() && held.comment.is_some();
    let is_said = |flag: &Flag| match flag {
        Flag::Flex | Flag::Maintenance | Flag::Overlap | Flag::TimeFloat => true,
        Flag::Replace => held.is_whole(),
        Flag::ReplaceDown => is_replaced_on_purpose,
        _ => Flag::HARMLESS.contains(flag),
    };
    let takes_from = (held.has(Flag::Overlap) && !held.has(Flag::Maintenance))
        .then(|| existing::overlapped(cluster, held));
    let (start, length) = times_of(cluster, held);
    let mut request = Request {
        access: held.access.clone(),
        qos,
        allowed_partitions,
        licenses: held.licenses(),
        partition: held.partition.clone().filter(has_the_nodes),
        nodes: Some(nodes).filter(|nodes| !nodes.is_empty()),
        may_overlap: takes_from.iter().flatten().map(|other| other.name.clone()).collect_vec(),
        start,
        length,
        recurrence: held.schedule.recurrence,
        flags: held.flags.iter().copied().filter(is_said).collect(),
        label: Label { set: held.label.set.clone(), ..Label::default() },
        ..Request::named(held.final_name())
    };
    if request.leaves_choice_of_nodes() {
        request.node_count = request.nodes.take().map(|nodes| nodes.len());
    }
    Ok(request)
}

fn times_of(cluster: &Cluster, held: &Reservation) -> (Start, Length) {
    if held.has(Flag::TimeFloat) {
        let printed = held.printed_schedule();
        return (
            Start::After(printed.start.max(cluster.now()).since(cluster.now())),
            Length::For(printed.length()),
        );
    }
    let when = held.current(&cluster.clock);
    let is_once = when.recurrence.is_none();
    let start =
        if when.start <= cluster.now() && is_once { Start::Now } else { Start::At(when.start) };
    (
        start,
        if when.is_permanent() && is_once { Length::Permanent } else { Length::Until(when.end) },
    )
}

/// One of so many equal shares of it.
fn shape_of(held: &Reservation, shares: usize, for_what: &str) -> Result<Shape, String> {
    let whole = Shape { whole_node: true, memory: held.budget(), ..Shape::default() };
    let Extent::Partial { cores, gpus, .. } = &held.extent else { return Ok(whole) };
    let each = |total: usize, what: &str| {
        if total == 0 || !total.is_multiple_of(shares) {
            return Err(format!("its {total} {what} are not the same number {for_what}"));
        }
        Ok(total / shares)
    };
    let gpus = match gpus.as_slice() {
        [] => None,
        [all] => {
            let kind = Some(all.kind.clone()).filter(|kind| kind.is_named());
            Some(Gpus::new(kind, each(all.count, "GPUs")?))
        }
        _ => return Err("it has GPUs of several types".into()),
    };
    Ok(Shape { whole_node: false, cores: each(*cores, "cores")?, gpus, ..whole })
}
