//! Asks the Slurm clients on `PATH` for the state, and writes the answers as a transcript. Every
//! command only reads.

mod client;
mod directory;
pub(super) mod history;
mod jobs;
mod own_text;

use std::fmt::Write;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::state::{accounting, is_readable_accounting, read_conf_file};
use super::{InputError, Source};
use crate::cluster::Access;
use client::{Budget, command};

/// Where slurmd and sackd keep the files of a cluster that runs configless.
const CONFIGLESS_GRES_CONF: &str = "/run/slurm/conf/gres.conf";

/// The users and groups of `owners` are looked up, besides the groups that the cluster names.
pub(crate) fn snapshot(time_limit: Duration, owners: &Access) -> Result<String, InputError> {
    let mut session = Session { transcript: String::new(), budget: Budget::of(time_limit) };
    let zone = TimeZone::system();
    let zone_name = zone.iana_name().map(str::to_owned).or(std::env::var("TZ").ok());
    if let Some(name) =
        zone_name.filter(|name| !name.is_empty() && !name.contains(char::is_whitespace))
    {
        session.record(&format!("export TZ={name}"), "");
    }
    session.record("export SLURM_TIME_FORMAT=%s", "");
    let config = session.ask("scontrol show config", Budget::output)?;
    session.ask("scontrol -a -d show nodes", own_text::nodes)?;
    let partitions = session.ask("scontrol -a show partitions", Budget::output)?;
    let reservations = session.ask("scontrol -d show reservations", own_text::reservations)?;
    let jobs = session.ask("scontrol -a -d show jobs", jobs::jobs)?;
    // Taken after the jobs, so that nothing in the state has started after its now.
    let now = Timestamp::now().to_zoned_datetime(zone).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string();
    session.topology(&config)?;
    let has_slurmdbd = config_value(&config, "AccountingStorageType")
        .is_some_and(|plugin| plugin.contains("slurmdbd"));
    let associations =
        has_slurmdbd.then(|| session.accounting(&config)).flatten().unwrap_or_default();

    let of_jobs = listed(&jobs, "\n   UserId=").filter_map(|user| user.split('(').next());
    let of_associations = associations
        .lines()
        .skip(1)
        .filter_map(|row| row.split('|').nth(2))
        .filter(|user| !user.is_empty());
    let users = of_jobs
        .chain(listed(&reservations, "\n   Users="))
        .chain(of_associations)
        .unique()
        .collect_vec();
    let groups =
        listed(&partitions, " AllowGroups=").chain(listed(&reservations, " Groups=")).collect_vec();
    let found = directory::look_up(&users, &groups, owners, session.budget.for_extras());
    if !found.is_empty() {
        session.record("# users and groups, by squeue, getent and sacct", &found);
    }
    // It also shows that the tables before it are not cut short.
    session.record("date -Iseconds", &now);
    session.gres_conf(&config)?;
    Ok(session.transcript)
}

/// The names in the lists that follow `key`.
fn listed<'t>(output: &'t str, key: &'t str) -> impl Iterator<Item = &'t str> {
    let lists = output.split(key).skip(1).filter_map(|rest| rest.split([' ', '\n']).next());
    let names = lists.flat_map(|list| list.split(',')).map(|name| name.trim_start_matches('-'));
    names.filter(|name| !matches!(*name, "" | "ALL" | "(null)") && !name.contains('|'))
}

/// A setting in the output of `scontrol show config`.
fn config_value<'t>(config: &'t str, wanted: &str) -> Option<&'t str> {
    config
        .lines()
        .filter_map(|line| line.split_once(" = "))
        .find(|(key, _)| key.trim_end() == wanted)
        .map(|(_, value)| value.trim())
}

/// The text with each `Include` that was found replaced by its file.
fn with_includes(source: &Source) -> String {
    let expand = |(number, line): (usize, &str)| {
        let included = source.includes.iter().find(|include| include.line == number);
        included.map_or_else(|| format!("{line}\n"), |include| with_includes(&include.source))
    };
    source.text.lines().enumerate().map(expand).collect()
}

struct Session {
    transcript: String,
    budget: Budget,
}

impl Session {
    fn record(&mut self, command: &str, output: &str) {
        let _ = writeln!(self.transcript, "$ {command}");
        for line in output.lines() {
            // Nothing that a command prints must be able to pass for the next command.
            let _ = writeln!(
                self.transcript,
                "{}{}",
                if line.starts_with('$') { " " } else { "" },
                line.replace('\r', " ")
            );
        }
    }

    /// Records a part that the state cannot do without, as `run` gets it.
    fn ask(
        &mut self,
        line: &str,
        run: fn(Budget, &mut Command) -> io::Result<String>,
    ) -> Result<String, InputError> {
        let advice = "To work without the cluster, pass --state with a snapshot taken on it.";
        let output = run(self.budget, &mut command(line)).map_err(|error| {
            let cause = match error.kind() {
                io::ErrorKind::NotFound => "scontrol is not on PATH".to_owned(),
                _ => error.to_string(),
            };
            InputError::new(line, format!("{cause}. {advice}"))
        })?;
        self.record(line, &output);
        Ok(output)
    }

    fn topology(&mut self, config: &str) -> Result<(), InputError> {
        if matches!(
            config_value(config, "TopologyPlugin"),
            Some("topology/tree" | "topology/block")
        ) {
            self.ask("scontrol show topology", Budget::output)?;
        }
        // Nothing in the configuration shows that there is a topology.yaml. Releases before 25.05
        // fail here.
        let line = "scontrol show topoconf";
        if let Some(output) = self
            .budget
            .output(&mut command(line))
            .ok()
            .filter(|output| output.contains("topology:"))
        {
            self.record(line, &output);
        }
        Ok(())
    }

    /// Records what `sacctmgr` tells, and returns the associations.
    fn accounting(&mut self, config: &str) -> Option<String> {
        let budget = self.budget.for_extras();
        let cluster = config_value(config, "ClusterName")?;
        let mut ask = |line: &str| {
            let answer = budget
                .output(&mut command(line))
                .ok()
                .filter(|output| is_readable_accounting(output))?;
            self.record(line, &answer);
            Some(answer)
        };
        // One slurmdbd can serve many clusters.
        let associations = ask(&format!("{} cluster={cluster}", accounting::ASSOCIATIONS))?;
        ask(accounting::QOS);
        ask(accounting::DEFAULT_ACCOUNTS);
        ask(&format!("{} cluster={cluster}", accounting::RESERVATIONS));
        Some(associations)
    }

    fn gres_conf(&mut self, config: &str) -> Result<(), InputError> {
        let slurm_confs = std::env::var_os("SLURM_CONF")
            .map(PathBuf::from)
            .into_iter()
            .chain(config_value(config, "SLURM_CONF").map(PathBuf::from));
        let mut places = slurm_confs
            .map(|path| path.with_file_name("gres.conf"))
            .chain([CONFIGLESS_GRES_CONF.into()]);
        if let Some(path) = places.find(|path| std::fs::File::open(path).is_ok() && path.is_file())
        {
            let text = with_includes(&read_conf_file(&path)?);
            self.record(&format!("cat {}", path.display()), &text);
        }
        Ok(())
    }
}
