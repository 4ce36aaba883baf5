//! The serial schedule generation scheme: each node in turn takes the first start that is left.

use super::Rolling;
use crate::cluster::Time;

/// A start is passed over for a later one that meets no booking, or leaves its carve-outs a node.
/// `None` if some node finds no place among the `times`.
pub(super) fn in_turn(rolling: &Rolling, times: &[Time], order: &[usize]) -> Option<Vec<Time>> {
    let carve_outs = rolling.carve_outs_by_node();
    let lasts_over =
        |from: usize| from..times.partition_point(|&time| time < times[from] + rolling.length);
    let mut down = vec![0; times.len()];
    let mut starts = vec![None; rolling.nodes.len()];
    for &position in order {
        let node = &rolling.nodes[position];
        let harm = |start: Time| {
            let own = carve_outs[position].iter().map(|&at| &rolling.carve_outs[at]);
            let completed = own.filter(|carve_out| {
                let each = carve_out.nodes.iter();
                let each = each.map(|&one| if one == position { Some(start) } else { starts[one] });
                each.clone().all(|start| start.is_some())
                    && rolling.takes_down(carve_out, each.flatten())
            });
            (rolling.clashes(node, start), completed.count())
        };
        let first = times.partition_point(|&time| time < node.free_from);
        let has_room =
            |&from: &usize| down[lasts_over(from)].iter().all(|&count| count < rolling.at_most);
        let open = (first..times.len()).filter(has_room);
        let harmless = open.clone().find(|&from| harm(times[from]) == (false, 0));
        let chosen = harmless.or_else(|| open.min_by_key(|&from| harm(times[from])))?;
        down[lasts_over(chosen)].iter_mut().for_each(|count| *count += 1);
        starts[position] = Some(times[chosen]);
    }
    starts.into_iter().collect()
}
