//! `sinfo` and `squeue`.

use itertools::Itertools;
use serde_json::json;

use super::{node, said, sample, shown};
use crate::support::{plan, plan_json};
use crate::transcript::requests;

/// `sinfo -Nl`, and `sinfo -N -O` with cells that touch.
pub const PADDED: &str = "\
Mon Jan  4 08:00:00 2027
NODELIST   NODES PARTITION       STATE CPUS    S:C:T MEMORY TMP_DISK WEIGHT AVAIL_FE REASON
g1             1      gpu*       idle~ 32      2:8:2 256000        0      1   (null) none
g10            1      gpu*    draining 16      2:8:1  64000        0      1       ib bad fan 2

NODELIST            GRES                GRES_USED           ALLOCMEM
g1                  gpu:a100_40:4(S:0-1)gpu:0               0
g10                 (null)              gpu:0               100
";

#[test]
fn sinfo_and_squeue_give_nodes_partitions_and_jobs() {
    let state = shown(&sample("tables.txt"));
    assert_eq!(state["totals"], json!({"nodes": 4, "cpus": 112, "gpus": 12}));
    assert_eq!(
        (&node(&state, "g3")["partitions"], &node(&state, "g3")["features"]),
        (&json!(["debug", "gpu"]), &json!(["ib", "nvlink"]))
    );
    assert_eq!(
        [&node(&state, "c1")["state"], &node(&state, "g2")["jobs"][0]["end"]],
        ["IDLE+DRAIN+NOT_RESPONDING", "2027-01-04T08:50:00Z"]
    );
    assert!(said(&state, "job-ids").starts_with("g[1-2]: the jobs are listed without"));
    let plan = plan_json(&sample("tables.txt"), &requests(&[("a", "gpus: 2, cores: 4")]));
    assert_eq!(plan["placements"][0]["node"], "g3");
}

#[test]
fn any_separator_and_any_order_of_columns() {
    let text = sample("tables.txt");
    let clean = shown(&text)["nodes"].clone();
    for separator in ["|", " ", "\t", ",", ";", " | ", "   ", "@"] {
        // With commas, features that come before the nodes cannot be told from them, which is an
        // error.
        for turn in 0..if separator == "," { 1 } else { 9 } {
            let turned = |line: &str| {
                let mut cells = line.split('|').collect_vec();
                let by = if line.starts_with('$') { 0 } else { turn % cells.len() };
                cells.rotate_left(by);
                cells.join(separator)
            };
            assert_eq!(
                shown(&text.lines().map(turned).join("\n"))["nodes"],
                clean,
                "{separator:?} {turn}"
            );
        }
    }
}

#[test]
fn padded_tables_are_merged_and_a_full_cell_is_doubted() {
    let state = shown(PADDED);
    assert_eq!(
        (&state["totals"], &state["now"]),
        (&json!({"nodes": 2, "cpus": 48, "gpus": 4}), &json!("2027-01-04T08:00:00Z"))
    );
    assert!(said(&state, "truncated").contains("`gpu:a100_40:4(S:0-1)` fills its column"));
}

#[test]
fn what_a_table_lacks_is_null_and_not_planned_on() {
    let bare =
        "a01  gpu:a100:3(S:2,4,7),vis:no_consume:1  gpu:a100:2(IDX:0,2),vis:0  mixed-\n".repeat(2);
    let state = shown(&bare);
    assert_eq!(state["totals"], json!({"nodes": 1, "cpus": null, "gpus": 3}));
    assert_eq!(
        [0, 1, 2].map(|gpu| node(&state, "a01")["gpus"][gpu]["use"].clone()),
        ["job", "free", "job"]
    );
    let default = "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST\nmain*        up   \
         infinite      3   \
         idle n[1-3]\nempty        up   infinite      0    n/a \n";
    assert_eq!(shown(default)["totals"], json!({"nodes": 3, "cpus": null, "gpus": null}));
    for (state, keys, expected) in [
        (default, "cores: 1", "the state lacks the memory"),
        ("NODELIST CPUS MEMORY\nn1 4 900\n", "cores: 1, gpus: 1", "does not say what GPUs n1 has"),
    ] {
        let run = plan(state, &requests(&[("a", keys)]), &[]);
        assert_eq!(run.status, 2, "{run:?}");
        assert!(run.stderr.contains(expected), "{run:?}");
    }
}

#[test]
fn a_column_without_a_heading_shifts_nothing() {
    let state = shown(
        "NODELIST CPUS\nn1 4\nMon Jan  4 08:00:00 2027\nJOBID|NAME|REASON||ST|USER|NODELIST\n7|a \
         b=c|None||R|bob|n1\n",
    );
    assert_eq!(node(&state, "n1")["jobs"][0]["user"], "bob");
}

#[test]
fn cells_that_are_aligned_to_the_right_are_not_cut_at_their_heading() {
    let state = shown(
        "NODELIST CPUS\nn1 4\nJOBID       NAME     USER ST NODELIST\n    7  two words    carol  R \
         n1\nThanks, see you at 10\n",
    );
    assert_eq!(node(&state, "n1")["jobs"][0]["user"], "carol");
}

#[test]
fn a_header_may_be_in_lower_case() {
    let state = shown("nodelist|state|s:c:t|memory\ng1|idle|2:8:2|256000\n");
    assert_eq!(state["totals"]["cpus"], 32);
}
