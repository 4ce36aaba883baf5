//! For each finding: make the problem on a real controller, see the finding, run its fix, and see
//! it go.

mod gpus;
mod jobs;
mod reservations;

use serde_json::Value;

use super::{audit, commands, finding, fix, problems};
use crate::real_slurm::lab::{Lab, RESTART};
use crate::support::{items, plan};

const PARTITION: &str = "PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=4000";

/// Four nodes, each with 2 x 16 cores, 2 x 4 h200 and 500G.
pub fn cluster(release: &'static str) -> Lab {
    let line = |gpu: usize| {
        format!("Name=gpu Type=h200 File=/dev/nvidia{gpu} Cores={}\n", ["0-15", "16-31"][gpu / 4])
    };
    with_gres_conf(release, "gpu:h200:8", &(0..8).map(line).collect::<String>())
}

fn with_gres_conf(release: &'static str, gres: &str, gres_conf: &str) -> Lab {
    let layout = "Sockets=2 CoresPerSocket=16 ThreadsPerCore=1";
    let slurm_conf = format!(
        r"SelectTypeParameters=CR_Core_Memory
AccountingStorageTRES=gres/gpu,gres/gpu:h200
Licenses=lic:10
NodeName=n[1-4] {layout} RealMemory=512000 Gres={gres} Feature=ib
{PARTITION}
"
    );
    Lab::up(release, &slurm_conf, gres_conf)
}

impl Lab {
    pub fn reserve(&self, name: &str, keys: &str) {
        self.must(&format!(
            "scontrol create reservation ReservationName={name} Users=llmgw {keys}"
        ));
    }

    /// Plans with `--replace`, and runs the script.
    pub fn bring_into_line(&self, requests: &str) -> String {
        let state = self.snapshot();
        let script = plan(&state, requests, &["--replace", "--format", "script"]);
        assert_eq!(script.status, 0, "{}: {script:?}\n{requests}\n{state}", self.release);
        let run = self.shell(&script.stdout);
        assert_eq!(run.status, 0, "{}: {}\n{run:?}", self.release, script.stdout);
        script.stdout
    }

    /// Its state, reservation and restarts.
    pub fn job(&self, id: &str) -> String {
        self.must(&format!("squeue -h -j {id} -O State,Reservation,RestartCnt"))
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn clear(&self) {
        self.cancel("-p gpu");
        for name in self.reservation_names() {
            self.must(&format!("scontrol delete ReservationName={name}"));
        }
    }

    pub fn assert_healthy(&self, requests: Option<&str>) {
        let result = audit(&self.full_snapshot(), requests);
        assert!(problems(&result).is_empty(), "{}: {result:#}", self.release);
        assert_eq!(result["status"], "clean", "{}: {result:#}", self.release);
    }

    fn full_snapshot(&self) -> String {
        let has_tree = self.must("scontrol show config").contains("topology/tree");
        self.snapshot()
            + &if has_tree {
                self.must("echo '$ scontrol show topology'; scontrol show topology")
            } else {
                String::new()
            }
    }

    fn mend(&self, rule: &str, words: &str) -> Value {
        self.mend_as_seen(rule, words, &|| audit(&self.full_snapshot(), None))
    }

    /// Runs the rule's fix that has `words` in its summary, and returns it.
    fn mend_as_seen(&self, rule: &str, words: &str, audited: &dyn Fn() -> Value) -> Value {
        let before = audited();
        let chosen = fix(&before, rule, words).clone();
        let found = finding(&before, rule).unwrap();
        assert!(found["severity"] != "info", "{}: {found:#}", self.release);
        assert!(!items(&found["evidence"]).is_empty(), "{}: {found:#}", self.release);
        // The lab has no systemd.
        self.must(&format!("systemctl() {{ {RESTART}; }}\n{}", commands(&chosen)));
        self.must("while squeue -h -t completing | grep -q .; do sleep 0.1; done");
        let after = audited();
        assert!(finding(&after, rule).is_none(), "{}: after {chosen:#}\n{after:#}", self.release);
        chosen
    }
}
