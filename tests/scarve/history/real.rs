//! Against a real controller with slurmdbd. `benches/replay_accuracy.py` has the long comparison.

use super::figure;
use crate::real_slurm::lab::{Lab, releases_with_gpus};
use crate::support::{Run, items, plan_json, scarve, strings};

const SLURM_CONF: &str = r"SelectTypeParameters=CR_Core_Memory
AccountingStorageTRES=gres/gpu,gres/gpu:h200
NodeName=n[1-2] Sockets=1 CoresPerSocket=16 ThreadsPerCore=1 RealMemory=64000 Gres=gpu:h200:4
PartitionName=gpu Nodes=ALL Default=YES DefMemPerCPU=100
";
const GRES_CONF: &str = "Name=gpu Type=h200 File=/dev/nvidia0 Cores=0-15
Name=gpu Type=h200 File=/dev/nvidia1 Cores=0-15
Name=gpu Type=h200 File=/dev/nvidia2 Cores=0-15
Name=gpu Type=h200 File=/dev/nvidia3 Cores=0-15
";
const GATEWAY: &str = "reservations: {gw: {users: llmgw, gpus: 'h200:2', cores: 8, nodes: n1}}";

fn live(lab: &Lab, arguments: &[&str]) -> Run {
    Run::of(scarve().args(arguments).env("PATH", lab.path()), "")
}

#[test]
#[ignore = "needs real Slurm: scripts/test-slurm"]
fn usage_agrees_with_sreport_and_a_starved_job_stays_pending() {
    for release in releases_with_gpus() {
        let lab = Lab::up(release, SLURM_CONF, GRES_CONF);
        lab.run_job("alice", "-w n2 --gres=gpu:1 -t 10");
        let large = lab.submit("bob", "-N2 --gres=gpu:h200:4 -t 5");
        let plan = plan_json(&lab.snapshot(), GATEWAY);
        assert_eq!(plan["impact"]["pending"][0]["job"], large, "{release}");
        assert_eq!(plan["impact"]["pending"][0]["effect"], "never", "{release}");
        lab.must(&strings(&plan["commands"]).join("\n"));
        lab.cancel("-u alice");

        lab.must(
            "own='sbatch -o /dev/null --uid=llmgw --reservation=gw -t 1'
             $own --gres=gpu:h200:1 -c 2 -J 'a|b' -a 1-2 --wrap 'srun sleep 3'
             $own --gres=gpu:2 -c 4 --wrap 'sleep 4'
             for _ in $(seq 100); do squeue -h -u llmgw | grep -q . || break; sleep 0.5; done
             sleep 6",
        );
        assert!(lab.must(&format!("squeue -h -j {large} -o %T")).contains("PENDING"), "{release}");
        let audit = live(&lab, &["audit", "--format", "json"]).json();
        assert!(
            items(&audit["findings"]).iter().any(|one| one["rule"] == "starves-job"),
            "{audit}"
        );

        let usage = live(&lab, &["usage", "gw", "--format", "json"]).json();
        for (tres, field) in [("cpu", "used_cpu_hours"), ("gres/gpu", "used_gpu_hours")] {
            let report = lab.sreport(&format!(
                "-nP -t seconds -T {tres} reservation utilization names=gw format=Allocated"
            ));
            let theirs: f64 = report.lines().map(|line| line.parse::<f64>().unwrap()).sum();
            let ours = 3600.0 * figure(&usage["reservations"][0][field]);
            assert!((ours / theirs - 1.0).abs() < 0.01, "{release}: {ours} and {theirs} {tres}");
        }
    }
}
