//! The pattern model against the compact model, on seeded clusters with every kind of node that
//! makes counting hard. `SCARVE_CASES` sets how many.

use std::fmt::Write;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;

use super::limits::{ClassRows, NODES_MOVED_BY_A_PATCH};
use super::{CoreSockets, Cut, Effort, SolveMode, SolveRequest, SolveResult, compact, patterns};
use crate::deadline::Deadline;
use crate::input::{Source, read_requests, read_state};
use crate::plan::Planner;

const NOW: i64 = 1_799_049_600;
const HOUR: i64 = 3600;
const CORES_PER_SOCKET: usize = 4;
/// These clusters are small, and with this both methods for the master get their turn.
const FEW_CLASS_ROWS: ClassRows = ClassRows { per_alternative: 0, at_least: 2, at_most: 2 };

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[derive(Default)]
struct Sections {
    nodes: String,
    reservations: String,
    jobs: String,
    gres: String,
}

impl Sections {
    fn add_node(&mut self, rng: &mut Rng, name: &str) -> std::fmt::Result {
        let sockets = pick(rng, &[1, 2, 2, 2, 4]);
        let pinned = rng.u8(..8) > 0;
        let per_socket = if sockets == 4 { 1 } else { 2 };
        let types = pick(rng, &[["a", "a"], ["a", "a"], ["b", "b"], ["a", "b"]]);
        let kind = |gpu: usize| types[2 * gpu / (sockets * per_socket)];
        let counts = (0..sockets * per_socket).map(kind).dedup_with_count();
        let gres = counts.map(|(count, kind)| format!("gpu:{kind}:{count}")).join(",");
        let extra = pick(
            rng,
            &["", "", "", "", "CoreSpecCount=1 CPUSpecList=0", "RestrictedCoresPerGPU=1(1-2)"],
        );
        let cores = sockets * CORES_PER_SOCKET;
        let state = pick(rng, &["IDLE+DRAIN", "IDLE", "IDLE", "IDLE", "IDLE", "IDLE"]);
        writeln!(
            self.nodes,
            "NodeName={name} CoresPerSocket={CORES_PER_SOCKET} CPUAlloc=0 CPUTot={cores}\n   \
             Gres={gres}"
        )?;
        writeln!(
            self.nodes,
            "   RealMemory=10240 Sockets={sockets} {extra}\n   State={state} ThreadsPerCore=1\n"
        )?;
        for gpu in 0..sockets * per_socket {
            let first = gpu / per_socket * CORES_PER_SOCKET;
            let near = if pinned {
                format!("Cores={first}-{}", first + CORES_PER_SOCKET - 1)
            } else {
                String::new()
            };
            writeln!(
                self.gres,
                "NodeName={name} Name=gpu Type={} File=/dev/nvidia{gpu} {near}",
                kind(gpu)
            )?;
        }
        for socket in 0..sockets {
            let first = socket * CORES_PER_SOCKET + 1;
            let gpu = socket * per_socket;
            let last = first + rng.usize(..3);
            match rng.u8(..8) {
                0..=1 => {
                    let id = self.jobs.len() + 1;
                    let end = NOW + pick(rng, &[2, 4, 48]) * HOUR - HOUR / 2;
                    let gres = if rng.bool() {
                        format!("gpu:{}:1(IDX:{gpu})", kind(gpu))
                    } else {
                        String::new()
                    };
                    writeln!(
                        self.jobs,
                        "JobId={id} JobName=j\n   UserId=u(1) GroupId=u(1)\n   JobState=RUNNING"
                    )?;
                    writeln!(
                        self.jobs,
                        "   StartTime={} EndTime={end}\n   Partition=p",
                        NOW - HOUR
                    )?;
                    writeln!(
                        self.jobs,
                        "     Nodes={name} CPU_IDs={first}-{last} Mem=2048 GRES={gres}\n"
                    )?;
                }
                2 => {
                    // It takes the first core of the next socket too, which leaves its GPU's socket
                    // open.
                    let spills = socket + 1 < sockets && rng.bool();
                    let next = if spills {
                        format!(",{}", (socket + 1) * CORES_PER_SOCKET)
                    } else {
                        String::new()
                    };
                    let count = last + 1 - first + usize::from(spills);
                    let (start, end, flags) =
                        pick(rng, &[(-1, 900, ""), (-1, 3, ""), (3, 6, ""), (1, 2, "DAILY,")]);
                    let gres = if rng.bool() {
                        format!(",gres/gpu:{}=1,gres/gpu=1", kind(gpu))
                    } else {
                        String::new()
                    };
                    let start = NOW + start * HOUR;
                    let end = NOW + end * HOUR;
                    let text = &mut self.reservations;
                    writeln!(
                        text,
                        "ReservationName={name}s{socket} StartTime={start} EndTime={end}"
                    )?;
                    writeln!(
                        text,
                        "   Nodes={name} NodeCnt=1 CoreCnt={count} PartitionName=p \
                         Flags={flags}SPEC_NODES"
                    )?;
                    writeln!(
                        text,
                        "     NodeName={name} CoreIDs={first}-{last}{next}\n   \
                         TRES=cpu={count}{gres}"
                    )?;
                    writeln!(text, "   Users=u\n   Comment=scarve:1 mem=1024\n")?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn state(rng: &mut Rng) -> String {
    let mut sections = Sections::default();
    let count = rng.usize(3..=6);
    // Few seeds, so that some nodes are alike and classes hold more than one.
    let seeds = [rng.u64(..), rng.u64(..), rng.u64(..), rng.u64(..)];
    (1..=count).for_each(|node| {
        sections.add_node(&mut Rng::with_seed(pick(rng, &seeds)), &format!("n{node}")).unwrap()
    });
    let Sections { nodes, reservations, jobs, gres } = sections;
    format!(
        "$ date -Iseconds\n2027-01-04T08:00:00+00:00\n$ scontrol show \
         config\nAccountingStorageTRES = gres/gpu,gres/gpu:a,gres/gpu:b\nClusterName = \
         test\nSelectType = select/cons_tres\nSelectTypeParameters = \
         CR_CORE_MEMORY\nSLURM_VERSION = 26.05.5\n$ scontrol -a -d show nodes\n{nodes}$ scontrol \
         -a show partitions\nPartitionName=p\n   AllowGroups=ALL Default=YES\n   \
         Nodes=n[1-{count}] OverSubscribe=NO State=UP\n\n$ scontrol -d show reservations\n{}$ \
         scontrol -a -d show jobs\n{}$ cat /etc/slurm/gres.conf\n{gres}",
        if reservations.is_empty() { "No reservations in the system\n" } else { &reservations },
        if jobs.is_empty() { "No jobs in the system\n" } else { &jobs },
    )
}

fn requests(rng: &mut Rng) -> String {
    let objective =
        pick(rng, &["stranded-gpus, nodes", "nodes, stranded-gpus", "nodes", "stranded-gpus"]);
    let count = rng.usize(2..=6);
    let mut text = format!("objective: [{objective}]\nreservations:\n");
    let seeds = [rng.u64(..), rng.u64(..), rng.u64(..), rng.u64(..)];
    for number in 0..count {
        let twin = &mut Rng::with_seed(pick(rng, &seeds));
        let affinity =
            pick(twin, &["prefer-local", "prefer-local", "any", "local", "local", "one-socket"]);
        let gpus = pick(twin, &["0", "1", "1", "2", "3", "'a:1'", "'a:2'"]);
        let part = format!("gpus: {gpus}, cores: {}, affinity: {affinity}", twin.usize(1..=5));
        let keys = [
            if twin.u8(..12) == 0 { "whole_node: true" } else { &part },
            pick(twin, &["", "", "memory: 3G", "memory: 5G"]),
            pick(
                twin,
                &[
                    "",
                    "",
                    "",
                    "duration: 3h",
                    "start: now+2h, duration: 3h",
                    "start: now+4h",
                    "duration: 1h, recur: daily",
                ],
            ),
            pick(rng, &["", "", "node_count: 2", "node_count: 2", "node_count: 3"]),
            pick(rng, &["", "", "", "", "exclude: n1", "exclude: 'n[2-3]'"]),
            pick(rng, &["", "", "", "optional: true", "optional: true, priority: 1"]),
            if number > 0 && rng.u8(..8) == 0 { "apart_from: r0" } else { "" },
        ];
        text += &format!(
            "  r{number}: {{users: u, {}}}\n",
            keys.iter().filter(|key| !key.is_empty()).join(", ")
        );
    }
    text
}

/// The proved score, or `None` for a proof that nothing fits.
fn proved(solved: SolveResult, case: &str) -> Option<Vec<isize>> {
    match solved {
        SolveResult::Placed(found) if found.score == found.bound => Some(found.score),
        SolveResult::Infeasible(_) => None,
        unproved => panic!("{unproved:?}\n{case}"),
    }
}

#[test]
fn both_models_agree_on_feasibility_and_optimum() {
    let cases = std::env::var("SCARVE_CASES").map_or(120, |count| count.parse().unwrap());
    let mut placed = 0;
    let mut infeasible = 0;
    let mut without_help = 0;
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let state = state(rng);
        let requests = requests(rng);
        let cluster = read_state(&[Source::new("state", &state)], None).unwrap().cluster;
        // It names a GPU type that this cluster lacks.
        let Ok(batch) = read_requests(&Source::new("requests", &requests), &cluster) else {
            continue;
        };
        let case = format!("seed {seed}\n{requests}{state}");
        let deadline = Deadline::after(Duration::from_secs(600));
        let problem = Planner::new(&cluster, deadline).problem(&batch);
        let solve_request = SolveRequest {
            class_rows: FEW_CLASS_ROWS,
            ..SolveRequest::new(&problem, SolveMode::Best, deadline)
        };
        let optimum = proved(compact::solve(&solve_request), &case);
        assert_eq!(proved(solve_request.solve(), &case), optimum, "{case}");

        // With no help from the compact model, patterns may be too hopeful, but never the reverse.
        let alone = patterns::solve(&solve_request);
        match (&alone, &optimum) {
            (SolveResult::Placed(found), Some(optimum)) => {
                assert!(found.bound <= *optimum, "{found:?}\n{case}")
            }
            (SolveResult::Placed(_), None) => {}
            (unplaced, optimum) => assert!(optimum.is_none(), "{unplaced:?}\n{case}"),
        }
        without_help += usize::from(match alone {
            SolveResult::Placed(found) => {
                found.score == found.bound && Some(found.score) == optimum
            }
            unplaced => matches!(unplaced, SolveResult::Infeasible(_)),
        });
        *if optimum.is_some() { &mut placed } else { &mut infeasible } += 1;

        let confined = SolveRequest {
            core_sockets: CoreSockets::OfferingSockets,
            mode: SolveMode::Fit,
            ..solve_request
        };
        assert_eq!(
            proved(confined.solve(), &case).is_some(),
            proved(compact::solve(&confined), &case).is_some(),
            "{case}"
        );
    }
    println!("{placed} placed and {infeasible} infeasible; patterns alone settled {without_help}");
    assert!(
        placed.min(infeasible) > cases as usize / 5,
        "{placed} placed and {infeasible} infeasible"
    );
    assert!(
        without_help > (placed + infeasible) * 9 / 10,
        "patterns alone settled only {without_help}"
    );
}

#[test]
fn a_patch_of_a_full_cluster_moves_few_nodes() {
    let state = "slurm: 26.05.5\nnodes:\n  n[1-1500]: {sockets: 1, cores_per_socket: 8, memory: \
                 8G, gpus: 'a:8'}\n";
    let cluster = read_state(&[Source::new("state", state)], None).unwrap().cluster;
    let line = |(name, gpus)| {
        format!("  {name}: {{users: u, gpus: {gpus}, cores: {gpus}, node_count: 750}}\n")
    };
    let lines = [("a", 5), ("b", 3), ("c", 4), ("d", 4)].map(line).concat();
    let requests = Source::new("requests", &format!("reservations:\n{lines}"));
    let batch = read_requests(&requests, &cluster).unwrap();
    let deadline = Deadline::after(Duration::from_secs(600));
    let problem = Planner::new(&cluster, deadline).problem(&batch);
    let fresh = SolveRequest::new(&problem, SolveMode::Fit, deadline);
    let SolveResult::Placed(before) = fresh.propose() else { panic!("the requests fit") };

    // No GPU is spare, so the node has to trade places with one that has the other pair.
    let (&node, (tenants, _)) = before.nodes.first_key_value().unwrap();
    let cuts = [Cut { nodes: vec![node], tenants: tenants.clone(), cost: None }];
    let patch = SolveRequest { cuts: &cuts, start: Some(&before), effort: Effort::Patch, ..fresh };
    let SolveResult::Placed(after) = patch.propose() else { panic!("a trade fits") };
    assert_ne!(after.nodes[&node].0, *tenants);
    let placed = after.nodes.values().flat_map(|(tenants, _)| tenants).counts_by(|one| one.demand);
    assert_eq!(placed.into_values().collect_vec(), [750; 4]);
    let moved = after.nodes.iter().filter(|(node, now)| before.nodes[node] != **now);
    assert!(moved.count() <= NODES_MOVED_BY_A_PATCH);
}
