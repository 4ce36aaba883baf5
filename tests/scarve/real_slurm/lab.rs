//! A throwaway cluster from `tests/lab/slurm-lab`.

use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::{Run, repository};

/// Shell text that restarts slurmctld, and waits until every node has registered again.
pub const RESTART: &str = r"scontrol shutdown slurmctld
    while pgrep -x -r R,S,D slurmctld >/dev/null; do sleep 0.1; done
    slurmctld -i
    for _ in $(seq 300); do
        sinfo -h -N -o %T 2>&1 | grep -qi 'unk\|\*\|error' || break
        sleep 0.1
    done";

fn rows() -> impl Iterator<Item = Vec<&'static str>> {
    let rows = include_str!("../../lab/releases").lines().filter(|row| !row.starts_with('#'));
    rows.map(|row| row.split_whitespace().collect())
}

/// Every series in `tests/lab/releases`, newest first.
pub fn all_releases() -> impl Iterator<Item = &'static str> {
    rows().map(|row| row[0])
}

/// The releases to boot: those that Debian packages, or else the one that `SCARVE_RELEASE` names.
pub fn releases() -> impl Iterator<Item = &'static str> {
    static CHOSEN: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("SCARVE_RELEASE").ok());
    let packaged = rows().filter(|row| row.len() > 1 && CHOSEN.is_none()).map(|row| row[0]);
    packaged.chain(CHOSEN.as_deref())
}

/// The releases to boot for a test that reserves GPUs.
pub fn releases_with_gpus() -> impl Iterator<Item = &'static str> {
    releases().filter(|release| reserves_gpus(release))
}

/// Whether a reservation can hold GPUs. Names of the form `YY.MM` sort by date.
pub fn reserves_gpus(release: &str) -> bool {
    release >= "23.11"
}

/// The newest release. Tests that need only one boot it, and random tests give it more cases.
pub fn newest_release() -> &'static str {
    all_releases().next().unwrap()
}

pub struct Lab {
    pub name: String,
    pub release: &'static str,
    /// Whether its snapshots have the switches.
    pub shows_topology: bool,
}

fn tool() -> Command {
    Command::new(repository("tests/lab/slurm-lab"))
}

impl Lab {
    pub fn up(release: &'static str, slurm_conf: &str, gres_conf: &str) -> Self {
        Self::with_files(release, slurm_conf, &[("gres.conf", gres_conf)])
    }

    pub fn with_files(release: &'static str, slurm_conf: &str, others: &[(&str, &str)]) -> Self {
        static BOOTED: AtomicUsize = AtomicUsize::new(0);
        let name =
            format!("test-{}-{}", std::process::id(), BOOTED.fetch_add(1, Ordering::Relaxed));
        // The Gres log is the only place where the controller names a reservation's GPUs.
        let common = r"SelectType=select/cons_tres
GresTypes=gpu
DebugFlags=Gres
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
";
        let folder = tempfile::tempdir().unwrap();
        let slurm_conf = format!("{common}{slurm_conf}");
        for (file, text) in others.iter().chain(&[("slurm.conf", slurm_conf.as_str())]) {
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        let boot = Run::of(tool().args(["up", &name, release]).arg(folder.path()), "");
        assert_eq!(
            boot.status, 0,
            "found no Slurm {release}; scripts/test-slurm installs it.\n{}\n{slurm_conf}",
            boot.stderr
        );
        Self { name, release, shows_topology: false }
    }

    /// Runs shell text as root on the cluster.
    pub fn shell(&self, script: &str) -> Run {
        Run::of(tool().args(["run", &self.name, "sh", "-s"]), script)
    }

    pub fn must(&self, script: &str) -> String {
        let run = self.shell(&format!("set -e\n{script}"));
        assert_eq!(run.status, 0, "{script}\n{run:?}");
        run.stdout
    }

    pub fn snapshot(&self) -> String {
        let state = Run::of(tool().args(["snapshot", &self.name]), "").stdout;
        let switches = || self.must("echo '$ scontrol show topology'; scontrol show topology");
        if self.shows_topology { state + &switches() } else { state }
    }

    pub fn snapshot_with_gres_conf(&self, wanted: bool) -> String {
        let state = self.snapshot();
        if wanted { state } else { state.split("$ cat ").next().unwrap().to_owned() }
    }

    /// What `sreport` prints for the last day, whatever the minute of the hour.
    pub fn sreport(&self, arguments: &str) -> String {
        let run = Run::of(tool().args(["sreport", &self.name]).args(arguments.split(' ')), "");
        assert_eq!(run.status, 0, "sreport {arguments}\n{run:?}");
        run.stdout
    }

    /// `PATH` with this cluster's clients in front.
    pub fn path(&self) -> String {
        format!(
            "{}:{}",
            Run::of(tool().args(["path", &self.name]), "").stdout.trim(),
            std::env::var("PATH").unwrap()
        )
    }

    pub fn reservation_names(&self) -> Vec<String> {
        let listed = self.must("scontrol -o show reservations");
        listed
            .lines()
            .filter_map(|line| field(line, "ReservationName"))
            .map(str::to_owned)
            .collect()
    }

    /// Submits a job that sleeps, and returns its id.
    pub fn submit(&self, user: &str, options: &str) -> String {
        self.must(&format!("sbatch --parsable --uid={user} {options} --wrap 'sleep 9999'"))
            .trim()
            .to_owned()
    }

    /// The job's record once it runs, or `None` if it still waits after the scheduler has had
    /// several passes.
    pub fn started(&self, job: &str) -> Option<String> {
        (0..25).find_map(|_| {
            std::thread::sleep(Duration::from_millis(200));
            Some(self.must(&format!("scontrol -d show job {job}")))
                .filter(|shown| shown.contains("JobState=RUNNING"))
        })
    }

    pub fn run_job(&self, user: &str, options: &str) -> String {
        self.started(&self.submit(user, options))
            .unwrap_or_else(|| panic!("{user}'s job did not start: {options}"))
    }

    /// Restarts slurmctld, for the settings that `scontrol reconfigure` does not take.
    pub fn restart(&self) {
        self.must(RESTART);
    }

    pub fn cancel(&self, which: &str) {
        self.must(&format!(
            "scancel {which}; while squeue -h -t completing | grep -q .; do sleep 0.1; done"
        ));
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        Run::of(tool().args(["down", &self.name]), "");
    }
}

pub fn field<'a>(record: &'a str, key: &str) -> Option<&'a str> {
    record.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}
