//! Owners that Slurm would refuse.

use super::{run_on, said, shown};
use crate::real_slurm::lab::{Lab, releases};
use crate::support::{Run, on_state, plan, read, scarve};

fn site() -> String {
    read("tests/data/sites/26.05.txt")
}

fn request(owners: &str) -> String {
    format!("reservations:\n  r:\n    cores: 2\n    {owners}\n")
}

/// What is said against these owners, which is nothing if they pass.
fn objection(state: &str, owners: &str) -> String {
    let run = plan(state, &request(owners), &[]);
    if run.status == 2 { run.stderr } else { String::new() }
}

#[test]
fn owners_that_slurm_refuses_are_named_with_their_line() {
    let enforced = site();
    let lax = site().replace("= associations,limits,qos", "= none");
    let groups =
        format!("{enforced}$ # groups\nGroup|Exists|Members\nstaff|yes|bob\nstaf|no|\nvoid|yes|\n");
    for (state, owners, cause) in [
        (
            &lax,
            "users: Alice",
            "requests.yaml:4: r: users: there is no user `Alice`; did you mean `alice`?",
        ),
        (&lax, "accounts: phisics", "there is no account `phisics`; did you mean `physics`?"),
        (&lax, "accounts: PHYSICS", "would admit nobody"),
        (
            &enforced,
            "users: alcie",
            "`alcie` has no association, which AccountingStorageEnforce demands; did you",
        ),
        (
            &enforced,
            "users: [alice, carol]\n    accounts: physics",
            "`carol` has no association with the account",
        ),
        (&groups, "groups: [staff, staf]", "there is no group `staf`; did you mean `staff`?"),
        (&groups, "groups: void", "nobody is in `void`"),
    ] {
        assert!(objection(state, owners).contains(cause), "{owners}: {}", objection(state, owners));
    }
    let hidden = run_on(&[("state", enforced.as_bytes())], &["snapshot", "--anonymize"]).stdout;
    for (state, owners) in [
        (&lax, "users: dave"),
        (&lax, "users: carol\n    accounts: physics"),
        (&enforced, "accounts: PHYSICS"),
        (&enforced, "users: 1000"),
        (&groups, "groups: [void, unasked]"),
        (&hidden, "users: alice"),
    ] {
        assert_eq!(objection(state, owners), "", "{owners}");
    }
    assert_ne!(on_state(&enforced, &["capacity"], Some(&request("users: somebody"))).status, 2);
}

#[test]
fn a_list_that_may_lack_rows_proves_nothing() {
    let whole = site();
    for (state, cause) in [
        (whole.replace("lab|root|root|", "lab|root|bob|"), "PrivateData"),
        (whole.replace(" cluster=lab", " user=root,bob"), "narrowed"),
        (whole.replace("lab|ml|carol|", "...\nlab|ml|carol|"), "cut short"),
        (whole.replace("lab|ml|carol|", "lab|ml|car\nol|"), "wrapped"),
        (whole.replace("lab|physics|", "other|physics|"), "lacks the account physics"),
    ] {
        assert!(said(&shown(&state), "accounting").contains(cause), "{cause}");
        assert_eq!(objection(&state, "accounts: nosuch"), "", "{cause}");
    }
}

#[test]
fn a_list_that_an_admin_saved_is_read_or_its_fault_is_named() {
    let list = "Cluster|Account|User|Partition|Share|MaxTRES|QOS|\nlab|root|||1||normal|\n\
         lab|root|root||1||normal|\n";
    let show = |list: &str| run_on(&[("a", b"NodeName=n1"), ("assoc", list.as_bytes())], &["show"]);
    assert!(
        show(list).stderr.contains("assoc:1: this list lacks ParentName, MaxWall"),
        "{:?}",
        show(list)
    );
    for (row, cause) in [
        ("lab|ml", "assoc:4: this row has 2 cells"),
        ("lab|ml|||1|cpu=x|normal|", "assoc:4: MaxTRES"),
    ] {
        let run = show(&format!("{list}{row}"));
        assert_eq!(run.status, 2, "{run:?}");
        assert!(run.stderr.contains(cause), "{run:?}");
    }
}

fn the_controller_refuses_the_same_owners(release: &'static str) {
    let conf = "AccountingStorageEnforce=associations\nNodeName=n1 CPUs=4\nPartitionName=p \
         Nodes=n1 Default=YES\n";
    let lab = Lab::up(release, conf, "");
    lab.must(
        "useradd dave; useradd erin; sacctmgr -i add user erin account=ml partition=p; sleep 1",
    );
    for owners in [
        "users=alice",
        "users=Alice",
        "users=nosuch",
        "users=dave",
        "users=erin",
        "users=erin accounts=ml",
        "users=alice,carol accounts=ml",
        "accounts=PHYSICS",
        "accounts=nosuch",
        "groups=bob",
        "groups=nosuch",
    ] {
        let file = request(&owners.replace(' ', "\n    ").replace('=', ": "));
        let run = Run::of(scarve().args(["plan", "-"]).env("PATH", lab.path()), &file);
        let create =
            format!("scontrol create reservation res=r nodes=n1 start=now duration=5 {owners}");
        let is_refused = lab.shell(&format!("{create} && scontrol delete res=r")).status != 0;
        assert_eq!(run.status == 2, is_refused, "{owners}: {run:?}");
    }
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn each_release_refuses_the_same_owners() {
    releases().for_each(the_controller_refuses_the_same_owners);
}
