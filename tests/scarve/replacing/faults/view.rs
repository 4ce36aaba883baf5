//! What the controller shows, without the fields that any update changes by the way.

use itertools::Itertools;

use crate::real_slurm::lab::Lab;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    id: String,
    state: String,
    priority: String,
    /// The reason for waiting, if that is a hold.
    hold: Option<String>,
    reservation: String,
}

#[derive(Debug, PartialEq)]
pub struct View {
    pub jobs: Vec<Job>,
    /// One line for each reservation and partition.
    pub records: Vec<String>,
}

impl View {
    pub fn of(lab: &Lab) -> Self {
        let shown = lab.must(
            "squeue -h -r -S i -o 'JOB|%i|%T|%Q|%v|%r'
             scontrol -o show reservations
             scontrol -a -o show partitions",
        );
        let (jobs, records): (Vec<_>, Vec<_>) =
            shown.lines().partition(|line| line.starts_with("JOB|"));
        Self {
            jobs: jobs.into_iter().map(job).collect(),
            records: records.into_iter().map(record).collect(),
        }
    }

    /// A half-finished change may have moved the jobs, but must leave all else about them alone.
    pub fn jobs_wherever_they_are(&self) -> Vec<Job> {
        self.jobs.iter().map(|job| Job { reservation: String::new(), ..job.clone() }).collect()
    }

    /// `name` is a record's first word, such as `ReservationName=gw`.
    pub fn record(&self, name: &str) -> Option<&String> {
        self.records.iter().find(|line| line.split(' ').next() == Some(name))
    }
}

fn job(line: &str) -> Job {
    let (_, id, state, priority, reservation, reason) =
        line.splitn(6, '|').map(str::to_owned).collect_tuple().unwrap();
    Job { id, state, priority, hold: reason.contains("Held").then_some(reason), reservation }
}

fn record(line: &str) -> String {
    line.split_whitespace()
        .filter(|word| !word.starts_with("CoreIDs=") && !word.starts_with("NodeName="))
        .join(" ")
        .replace("IGNORE_JOBS,", "")
}
