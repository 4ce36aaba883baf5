//! The library, beside the command.

mod released;

use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use scarve::{
    Answer, AuditOptions, AuditVerdict, CapacityOptions, ExplainOptions, PlanOptions, ReadOptions,
    Severity, State, Status, Verdict,
};

use crate::support::{Run, on_state, read, repository, scarve};
use crate::transcript::{HOUR, NOW, PERMANENT, Transcript};

const REFUSED: &str = "scontrol create reservation res=gw user=llmgw nodes=gpu49 start=now \
                       duration=infinite tres=gres/gpu:h200=4 corecnt=48";

fn example_state() -> State {
    State::parse("cluster.txt", &read("examples/cluster.txt")).unwrap()
}

/// What the command prints for the example's state.
fn printed(arguments: &[&str], requests: Option<&str>) -> String {
    on_state(&read("examples/cluster.txt"), arguments, requests).stdout
}

#[test]
fn a_plan_is_the_same_as_the_commands_in_every_format() {
    let state = example_state();
    for name in ["gateway", "term", "conflict"] {
        let requests = read(&format!("examples/{name}.yaml"));
        let plan = state.plan_with(name, &requests, &PlanOptions::default()).unwrap();
        let printed = |format| printed(&["plan", "--format", format], Some(&requests));
        assert_eq!(plan.to_json(), printed("json"), "{name}");
        assert_eq!(plan.to_text(), printed("text"), "{name}");
        assert_eq!(plan.to_script(), printed("script"), "{name}");
        assert_eq!(plan.to_html(), printed("html"), "{name}");
    }
}

#[test]
fn each_option_does_what_its_flag_does() {
    let text = Transcript::with_nodes(2)
        .reservation("gw", "n2", "0-7", 2, (-HOUR, PERMANENT - NOW), "Comment=scarve:1")
        .job("n1", "0-3", "0", 1, HOUR)
        .text();
    let state = State::parse("state", &text).unwrap();
    let blocked = "reservations: {big: {users: carol, nodes: n1, gpus: 8, cores: 16}}";
    let changed = "reservations: {gw: {users: carol, gpus: 3, cores: 12}}";
    type Setter = fn(&mut PlanOptions);
    let cases: [(&str, &str, Setter); 4] = [
        ("--pull-forward", blocked, |options| options.pull_forward = true),
        ("--no-repairs", blocked, |options| options.repairs = false),
        ("--replace", changed, |options| options.replace = true),
        ("--prune", "reservations: {}", |options| options.prune = true),
    ];
    for (flag, requests, set) in cases {
        let json = |options: &PlanOptions| {
            state.plan_with("requests.yaml", requests, options).ok().map(|plan| plan.to_json())
        };
        let mut options = PlanOptions::default();
        let without = json(&options);
        set(&mut options);
        let with = json(&options);
        assert_ne!(with, without, "{flag}");
        let run = on_state(&text, &["plan", flag, "--format", "json"], Some(requests));
        assert_eq!(with, Some(run.stdout), "{flag}");
    }
}

#[test]
fn placements_are_typed() {
    let state = example_state();
    let requests = read("examples/gateway.yaml");
    let plan = state.plan_with("gateway.yaml", &requests, &PlanOptions::default()).unwrap();
    assert_eq!(plan.status(), Status::Placed);
    let [placement] = &plan.placements()[..] else { panic!("{plan:?}") };
    assert_eq!(placement.request, "gateway");
    assert_eq!(placement.node, "gpu49");
    assert_eq!(placement.gpu_ids, [2, 3, 5, 6]);
    assert_eq!(placement.core_ids, Vec::from_iter((24..48).chain(72..96)));
    assert_eq!(placement.memory_mb, Some(819_200));
    assert_eq!(placement.end, SystemTime::UNIX_EPOCH + Duration::from_secs(4_102_358_400));
    assert_eq!(placement.gpus_enforced, Answer::Yes);
    assert_eq!(placement.usable, Answer::Yes);
    let rules: Vec<&str> = plan.warnings().iter().map(|warning| warning.rule).collect();
    assert_eq!(rules, ["max-time", "memory-not-held"]);
}

#[test]
fn an_explanation_is_the_same_as_the_commands() {
    let state = example_state();
    let options = ExplainOptions::default();
    let explanation = state.explain(REFUSED, &options).unwrap();
    assert_eq!(explanation.verdict(), Verdict::Refused);
    assert!(explanation.error().unwrap().ends_with("Requested nodes are busy"));
    assert_eq!(explanation.causes()[0].rule, "default-memory");
    assert!(explanation.fixes()[0].commands[0].contains("TRESPerNode="));
    let said = |format| printed(&["explain", REFUSED, "--format", format], None);
    assert_eq!(explanation.to_json(), said("json"));
    assert_eq!(explanation.to_text(), said("text"));
    assert_eq!(explanation.to_script(NonZeroUsize::MIN), said("script"));

    let job = state.explain_job("8810", &options).unwrap();
    assert_eq!(job.to_json(), printed(&["explain", "--job", "8810", "--format", "json"], None));
    assert!(state.explain_job("1", &options).is_err());
}

#[test]
fn a_capacity_is_the_same_as_the_commands() {
    let state = example_state();
    let requests = "reservations: {service: {users: llmgw, gpus: 'h200:4', cores: 16}}";
    let mut options = CapacityOptions::default();
    options.by = Some("now+7days".into());
    let capacity = state.capacity("requests.yaml", requests, &options).unwrap();
    let said =
        |format| printed(&["capacity", "--by", "now+7days", "--format", format], Some(requests));
    assert_eq!(capacity.to_json(), said("json"));
    assert_eq!(capacity.to_text(), said("text"));
    assert_eq!(capacity.to_csv(), said("csv"));
    assert_eq!(capacity.answer(), Answer::Yes);
    let [count] = &capacity.counts()[..] else { panic!("{capacity:?}") };
    assert_eq!((count.request.as_str(), count.copies, count.upper_bound), ("service", 3, 3));
}

#[test]
fn an_audit_is_the_same_as_the_commands() {
    let state = example_state();
    let requests = read("examples/gateway.yaml");
    let mut options = AuditOptions::default();
    assert_eq!(
        state.audit(&options).unwrap().to_json(),
        printed(&["audit", "--format", "json"], None)
    );

    let audit = state.audit_against("gateway.yaml", &requests, &options).unwrap();
    assert_eq!(audit.verdict(), AuditVerdict::Findings);
    let missing = &audit.findings()[0];
    assert_eq!((missing.rule, missing.severity), ("drift", Severity::Error));
    assert_eq!(audit.to_json(), printed(&["audit", "--format", "json"], Some(&requests)));
    assert_eq!(audit.to_full_text(), printed(&["audit", "-v"], Some(&requests)));

    options.ignore = vec!["drift".into()];
    let silenced = state.audit_against("gateway.yaml", &requests, &options).unwrap();
    let flags = ["audit", "--ignore", "drift", "--format", "json"];
    assert_eq!(silenced.to_json(), printed(&flags, Some(&requests)));
    options.ignore = vec!["dirft".into()];
    assert!(state.audit(&options).unwrap_err().message().contains("did you mean `drift`"));
}

#[test]
fn a_folder_is_read_as_the_command_reads_it() {
    let folder = repository("tests/data/states/conf");
    let mut options = ReadOptions::default();
    options.now = Some("2027-01-04T08:00".into());
    options.timezone = Some("Europe/Berlin".into());
    let state = State::read(&[&folder], &options).unwrap();
    let requests = "reservations: {small: {users: alice, cores: 2}}";
    let plan = state.plan_with("-", requests, &PlanOptions::default()).unwrap();
    let flags = ["--now", "2027-01-04T08:00", "--timezone", "Europe/Berlin", "--format", "json"];
    let run = Run::of(scarve().args(["plan", "-", "--state"]).arg(&folder).args(flags), requests);
    assert_eq!(plan.status(), Status::Placed);
    assert_eq!(plan.to_json(), run.stdout);
}

#[test]
fn an_error_has_its_line() {
    let requests = "reservations:\n  gateway:\n    users: llmgw\n    coers: 4\n";
    let error =
        example_state().plan_with("mine.yaml", requests, &PlanOptions::default()).unwrap_err();
    assert_eq!((error.origin(), error.line()), ("mine.yaml", Some(4)));
    assert!(error.message().contains("did you mean `cores`"), "{error}");
}
