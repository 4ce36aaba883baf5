//! scarve against brute force on small seeded clusters. `SCARVE_CASES` sets how many.

pub mod brute_force;
pub mod case;

use std::sync::LazyLock;
use std::time::Duration;

use itertools::Itertools;
use scarve::{PlanOptions, Solver, State, Status};
use serde_json::Value;

use crate::conflicts::separate::{choices, edited};
use crate::support::{items, setting, strings};
use brute_force::optimum;
use case::Case;

const NO_HURRY: Duration = Duration::from_secs(600);

fn plan(case: &Case, requests: &str) -> Value {
    let state = State::parse("state", &case.state()).unwrap();
    serde_json::from_str(&state.plan("requests", requests, NO_HURRY).unwrap().to_json()).unwrap()
}

static PLANNED: LazyLock<Vec<(Case, Value)>> = LazyLock::new(|| {
    let planned = |case: Case| (case.clone(), plan(&case, &case.requests()));
    (0..setting("SCARVE_CASES", 120)).map(Case::random).map(planned).collect()
});

fn with_status(status: &'static str) -> impl Iterator<Item = &'static (Case, Value)> {
    let found = PLANNED.iter().filter(move |(_, plan)| plan["status"] == status);
    assert!(
        found.clone().count() > PLANNED.len() / 10,
        "too few cases are {status} to tell anything"
    );
    found
}

#[test]
fn feasibility_is_that_of_brute_force() {
    for (case, plan) in PLANNED.iter() {
        assert_eq!(plan["status"] == "infeasible", optimum(case).is_none(), "{case:?}\n{plan:#}");
        assert!(
            plan["status"] != "unknown" || plan["reason"] == "no-command-found",
            "{case:?}\n{plan:#}"
        );
    }
}

/// The requests that are left out at each priority, and then the case's objectives.
fn score(case: &Case, plan: &Value) -> Vec<usize> {
    let names = strings(&plan["left_out"]);
    let left_out = |level| {
        let of_level = case.asks.iter().filter(|ask| ask.priority == Some(level));
        of_level.filter(|ask| names.contains(&ask.name.as_str())).count()
    };
    let total = |name: &&str| plan["objective"][name.replace('-', "_")].as_u64().unwrap() as usize;
    [left_out(1), left_out(0)].into_iter().chain(case.objective.iter().map(total)).collect()
}

#[test]
fn a_plan_is_called_optimal_exactly_when_it_has_the_best_score() {
    for (case, plan) in with_status("placed") {
        let score = score(case, plan);
        let best = optimum(case).unwrap();
        assert!(score >= best, "{case:?}\n{plan:#}");
        assert_eq!(plan["optimal"], score == best, "{best:?}\n{case:?}\n{plan:#}");
    }
}

#[test]
fn the_compact_solver_gives_the_same_answers() {
    let mut options = PlanOptions::default();
    options.time_limit = NO_HURRY;
    options.solver = Solver::Compact;
    options.repairs = false;
    for (case, auto) in PLANNED.iter() {
        let state = State::parse("state", &case.state()).unwrap();
        let plan = state.plan_with("requests", &case.requests(), &options).unwrap();
        let compact: Value = serde_json::from_str(&plan.to_json()).unwrap();
        let context = format!("{case:?}\n{auto:#}\n{compact:#}");
        for field in ["status", "optimal", "kind"] {
            assert_eq!(compact[field], auto[field], "{field}: {context}");
        }
        if auto["status"] == "placed" {
            assert_eq!(score(case, &compact), score(case, auto), "{context}");
        }
        if auto["status"] != "unknown" {
            assert_eq!(compact["solver"]["stage"], "compact-mip", "{context}");
        }
    }
}

#[test]
fn a_stage_is_named_as_the_proof_exactly_when_there_is_one() {
    for (case, plan) in PLANNED.iter() {
        let is_proved = plan["optimal"] == true || plan["status"] == "infeasible";
        assert_eq!(plan["solver"]["proved_by"].is_string(), is_proved, "{case:?}\n{plan:#}");
    }
}

/// The case with nothing in it but these constraints.
fn restricted_to(case: &Case, constraints: &[&Value]) -> Case {
    let has = |kind: &str, key: &str, name: &str| {
        constraints
            .iter()
            .any(|found| found["kind"] == kind && (key.is_empty() || found[key] == name))
    };
    let mut case = case.clone();
    case.asks.retain(|ask| has("request", "request", &ask.name));
    case.held.retain(|held| has("reservation", "reservation", &held.name));
    case.jobs.retain(|_| has("jobs", "", ""));
    case.drained.retain(|_| has("drained-nodes", "", ""));
    for ask in &mut case.asks {
        let keeps = |kind: &str| has(kind, "request", &ask.name);
        ask.whole &= keeps("whole-node");
        ask.gpus *= usize::from(keeps("gpus"));
        ask.cores *= usize::from(keeps("cores"));
        ask.memory *= u64::from(keeps("memory"));
        ask.keeps_apart = keeps("apart-from");
        if !keeps("affinity") {
            ask.affinity = "any";
        }
        if !keeps("nodes") {
            ask.nodes = (0..case.nodes).collect();
        }
    }
    case
}

#[test]
fn each_core_is_infeasible_and_irreducible() {
    for (case, plan) in with_status("infeasible") {
        let constraints = items(&plan["core"]["constraints"]).iter().collect_vec();
        assert_eq!(plan["core"]["minimal"], true);
        assert_eq!(optimum(&restricted_to(case, &constraints)), None, "{case:?}\n{plan:#}");
        for rest in constraints.iter().copied().combinations(constraints.len() - 1) {
            assert!(
                optimum(&restricted_to(case, &rest)).is_some(),
                "still infeasible: {rest:?}\n{case:?}\n{plan:#}"
            );
        }
        // Nor is a request spare on the cluster as it really is.
        let names = strings(&plan["core"]["requests"]);
        for rest in names.iter().combinations(names.len() - 1) {
            let asks =
                case.asks.iter().filter(|ask| rest.contains(&&&*ask.name)).cloned().collect();
            assert!(optimum(&Case { asks, ..case.clone() }).is_some(), "{case:?}\n{plan:#}");
        }
    }
}

#[test]
fn never_means_that_it_fails_on_the_empty_cluster() {
    for (case, plan) in with_status("infeasible") {
        let empty =
            Case { drained: Vec::new(), jobs: Vec::new(), held: Vec::new(), ..case.clone() };
        assert_eq!(plan["kind"] == "never", optimum(&empty).is_none(), "{case:?}\n{plan:#}");
    }
}

#[test]
fn each_repair_plans_with_the_commands_that_it_shows() {
    for (case, conflict) in with_status("infeasible") {
        for repair in items(&conflict["repairs"]) {
            let Some(edited) = repair["requests_yaml"].as_str() else { continue };
            let repaired = plan(case, edited);
            assert_eq!(
                (&repaired["status"], &repaired["commands"]),
                (&"placed".into(), &repair["commands"]),
                "{case:?}\n{repair:#}"
            );
        }
    }
}

#[test]
fn every_conflict_has_a_way_out_and_every_choice_of_them_fits() {
    let mut with_several = 0;
    for (case, plan) in with_status("infeasible") {
        assert!(!items(&plan["repairs"]).is_empty(), "{case:?}\n{plan:#}");
        let conflicts = items(&plan["conflicts"]);
        assert!(
            conflicts.iter().all(|one| !items(&one["repairs"]).is_empty()),
            "{case:?}\n{plan:#}"
        );
        assert!(conflicts.iter().flat_map(|one| strings(&one["requests"])).all_unique());
        with_several += usize::from(conflicts.len() > 1);
        let state = State::parse("state", &case.state()).unwrap();
        for choice in choices(plan).filter(|_| conflicts.len() > 1) {
            let file = edited(&case.requests(), &choice);
            if !file.contains("reservations: {}") {
                let status = state.plan("requests", &file, NO_HURRY).unwrap().status();
                assert_ne!(status, Status::Infeasible, "{case:?}\n{choice:#?}");
            }
        }
    }
    assert!(with_several > 0);
}

#[test]
fn the_order_of_requests_does_not_change_feasibility() {
    for (case, forward) in PLANNED.iter().filter(|(case, _)| case.asks.len() > 1).step_by(2) {
        let reversed = Case { asks: case.asks.iter().rev().cloned().collect(), ..case.clone() };
        assert_eq!(plan(&reversed, &reversed.requests())["status"], forward["status"], "{case:?}");
    }
}

/// Whatever moment the limit strikes at, the answer may only weaken to unknown.
#[test]
fn a_time_out_is_never_reported_as_infeasible() {
    let mut timed_out = 0;
    for ((case, _), microseconds) in
        with_status("placed").zip([0, 100, 500, 2000, 5000].into_iter().cycle())
    {
        let state = State::parse("state", &case.state()).unwrap();
        let plan =
            state.plan("requests", &case.requests(), Duration::from_micros(microseconds)).unwrap();
        assert_ne!(plan.status(), Status::Infeasible, "{case:?}");
        if plan.status() == Status::Unknown {
            assert!(plan.to_json().contains(r#""reason": "time-limit""#), "{case:?}");
            timed_out += 1;
        }
    }
    assert!(timed_out > 0);
}
