//! The change to a site after which a request is held.

use itertools::Itertools;
use serde_json::Value;

use super::{Site, commands, gpus_held};
use crate::support::{items, plan_json, strings};
use crate::transcript::{HOUR, NOW, Transcript, requests};

const SMALL: &str = "gpus: 2, cores: 8, nodes: g2";

fn lines(setup: &Value, file: &str) -> String {
    let of_file = items(&setup["config"]).iter().filter(|conf| conf["file"] == file);
    of_file.map(|conf| conf["line"].as_str().unwrap()).join("\n")
}

fn on_24_11(gres_conf: &str) -> Site {
    Site { release: "24.11.5", ..Site::tidy().devices(gres_conf) }
}

#[test]
fn after_the_change_the_same_commands_hold_it() {
    let untyped = "AccountingStorageTRES=gres/gpu\nNodeName=g[1-4] Sockets=2 CoresPerSocket=8 \
                   RealMemory=64000 Gres=gpu:4";
    let ranges = "NodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia[0-1] \
                  Cores=0-7\nNodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia[2-3] Cores=8-15";
    for (site, expected) in [
        (
            Site::tidy().with("AccountingStorageTRES=cpu"),
            "AccountingStorageTRES=gres/gpu,gres/gpu:a100",
        ),
        (
            Site::tidy().with("AccountingStorageTRES=gres/gpu,license/x"),
            "AccountingStorageTRES=gres/gpu,license/x,gres/gpu:a100",
        ),
        (
            Site::tidy().with(untyped).devices("Name=gpu File=/dev/nvidia[0-3]"),
            "Name=gpu File=/dev/nvidia3 Cores=0-15",
        ),
        (on_24_11(ranges), "NodeName=g[1-4] Name=gpu Type=a100 Cores=8-15 File=/dev/nvidia3"),
        (
            on_24_11("NodeName=g[1-4] Name=gpu Count=4"),
            "NodeName=g[1-4] Name=gpu Type=a100 File=/dev/nvidia3",
        ),
        (
            Site::tidy().with("PartitionName=gpu Nodes=g[1-4] OverSubscribe=EXCLUSIVE"),
            "PartitionName=carve-outs Nodes=g2 ReqResv=YES",
        ),
        (
            Site::tidy().with("PartitionName=gpu Nodes=g[1-4] ExclusiveUser=YES"),
            "PartitionName=gpu Nodes=g[1,3-4]",
        ),
    ] {
        let plan = site.plan(SMALL);
        let in_slurm_conf = lines(&plan["setup"], "slurm.conf");
        let in_gres_conf = lines(&plan["setup"], "gres.conf");
        assert!(
            format!("{in_slurm_conf}\n{in_gres_conf}").contains(expected),
            "{expected}: {plan:#}"
        );
        let offers_whole = items(&plan["repairs"])
            .iter()
            .any(|way| way["summary"].as_str().unwrap().contains("whole node"));
        assert!(offers_whole || gpus_held(&plan) == "unknown", "{plan:#}");

        let changed = site.with(&in_slurm_conf);
        let after = if in_gres_conf.is_empty() { changed } else { changed.devices(&in_gres_conf) }
            .placed(SMALL);
        let steps = strings(&plan["setup"]["commands"]);
        assert_eq!(steps[0], "scontrol reconfigure", "{plan:#}\n{after:#}");
        assert!(steps.join("\n").ends_with(&commands(&after)), "{plan:#}\n{after:#}");
        assert_eq!(gpus_held(&after), "yes", "{after:#}");
        assert!(after["setup"].is_null(), "{after:#}");
    }
}

#[test]
fn a_site_without_slurmdbd_plans_cores_and_is_told_what_gpus_take() {
    let site = Site::tidy()
        .with("AccountingStorageType=accounting_storage/none\nAccountingStorageTRES=cpu");
    assert_eq!(strings(&site.placed("cores: 4")["owner_jobs"][0]["not_checked"]), ["u"]);
    let setup = &site.plan(SMALL)["setup"];
    assert_eq!(setup["needs_slurmdbd"], true);
    assert!(lines(setup, "slurm.conf").contains("accounting_storage/slurmdbd"));
}

#[test]
fn a_change_that_turns_a_leak_into_a_doubt_is_still_given() {
    let plan = on_24_11("AutoDetect=nvml").with("AccountingStorageTRES=gres/gpu").placed(SMALL);
    assert_eq!(gpus_held(&plan), "no", "{plan:#}");
    assert!(lines(&plan["setup"], "slurm.conf").contains("gres/gpu:a100"), "{plan:#}");
    assert!(
        items(&plan["setup"]["warnings"]).iter().any(|warning| warning["rule"] == "gres-lines")
    );
}

#[test]
fn a_tidy_site_needs_none() {
    assert!(Site::tidy().placed(SMALL)["setup"].is_null());
}

#[test]
fn the_change_is_given_even_if_a_running_job_delays_the_hold() {
    let state = Transcript::default()
        .job("n1", "0", "0", 1, HOUR)
        .text()
        .replace("GRES=gpu:h200:1(IDX:0)", "GRES=mps:10(IDX:0)");
    let state =
        state.replace("Gres=gpu:h200:8(S:0-1)", "Gres=gpu:h200:8(S:0-1),mps:h200:800(S:0-1)");
    let plan = plan_json(&state, &requests(&[("r", "gpus: 1, cores: 4")]));
    assert_eq!(gpus_held(&plan), "no", "{plan:#}");
    assert!(lines(&plan["setup"], "slurm.conf").contains("gres/mps:h200"), "{plan:#}");
    assert!(
        strings(&plan["setup"]["commands"])
            .last()
            .unwrap()
            .contains(&format!("StartTime=uts{}", NOW + HOUR + 1))
    );
}
