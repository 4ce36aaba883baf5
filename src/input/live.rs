//! Asks the `scontrol` on `PATH` for the state, and writes the answers as a transcript. It only ever runs `show`.

use std::fmt::Write;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use wait_timeout::ChildExt;

use super::{InputError, Source};

/// Where slurmd and sackd keep the files of a cluster that runs configless.
const CONFIGLESS_GRES_CONF: &str = "/run/slurm/conf/gres.conf";

pub(crate) fn snapshot(time_limit: Duration) -> Result<String, InputError> {
    let mut session = Session { transcript: String::new(), started: Instant::now(), time_limit };
    let zone = TimeZone::system();
    let zone_name = zone.iana_name().map(str::to_owned).or(std::env::var("TZ").ok());
    if let Some(name) = zone_name.filter(|name| !name.is_empty() && !name.contains(char::is_whitespace)) {
        session.record(&format!("export TZ={name}"), "");
    }
    session.record("export SLURM_TIME_FORMAT=%s", "");
    let config = session.scontrol("show config")?;
    for query in ["-a -d show nodes", "-a show partitions", "-d show reservations", "-a -d show jobs"] {
        session.scontrol(query)?;
    }
    // Taken last, so that nothing in the state has started after its now.
    session.record(
        "date -Iseconds",
        &Timestamp::now().to_zoned_datetime(zone).strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
    );
    if matches!(config_value(&config, "TopologyPlugin"), Some("topology/tree" | "topology/block")) {
        session.scontrol("show topology")?;
    }
    // Nothing in the configuration shows that there is a topology.yaml. Releases before 25.05 fail here.
    if let Some(output) = session.run("show topoconf").ok().filter(|output| output.contains("topology:")) {
        session.record("scontrol show topoconf", &output);
    }
    let slurm_confs = std::env::var_os("SLURM_CONF")
        .map(PathBuf::from)
        .into_iter()
        .chain(config_value(&config, "SLURM_CONF").map(PathBuf::from));
    let mut places = slurm_confs.map(|path| path.with_file_name("gres.conf")).chain([CONFIGLESS_GRES_CONF.into()]);
    if let Some(path) = places.find(|path| std::fs::File::open(path).is_ok() && path.is_file()) {
        let text: String = Source::read_all(std::slice::from_ref(&path))?.iter().map(with_includes).collect();
        session.record(&format!("cat {}", path.display()), &text);
    }
    Ok(session.transcript)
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
    started: Instant,
    time_limit: Duration,
}

impl Session {
    fn record(&mut self, command: &str, output: &str) {
        let _ = writeln!(self.transcript, "$ {command}");
        for line in output.lines() {
            // A job's text can hold line breaks, and must not be able to pass for a command.
            let _ = writeln!(self.transcript, "{}{line}", if line.starts_with('$') { " " } else { "" });
        }
    }

    fn scontrol(&mut self, arguments: &str) -> Result<String, InputError> {
        let command = format!("scontrol {arguments}");
        let advice = "To work without the cluster, pass --state with a snapshot taken on it.";
        let output = self.run(arguments).map_err(|error| {
            let cause = match error.kind() {
                io::ErrorKind::NotFound => "scontrol is not on PATH".to_owned(),
                _ => error.to_string(),
            };
            InputError::new(&command, format!("{cause}. {advice}"))
        })?;
        self.record(&command, &output);
        Ok(output)
    }

    fn run(&self, arguments: &str) -> io::Result<String> {
        // Files, not pipes: a pipe would block on a large answer, or on a helper that outlives scontrol.
        let (mut output, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut child = Command::new("scontrol")
            .args(arguments.split(' '))
            // Epoch seconds mean the same in every zone and across clock changes (rule `time-is-client-local`).
            .env("SLURM_TIME_FORMAT", "%s")
            .env_remove("SLURM_JSON")
            .env_remove("SLURM_YAML")
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(errors.try_clone()?)
            .spawn()?;
        let Some(status) = child.wait_timeout(self.time_limit.saturating_sub(self.started.elapsed()))? else {
            child.kill()?;
            child.wait()?;
            let seconds = self.time_limit.as_secs_f64();
            return Err(io::Error::other(format!(
                "no answer within the time limit of {seconds} s; is slurmctld up? `scontrol ping` tells"
            )));
        };
        let (output, errors) = (read_back(&mut output)?, read_back(&mut errors)?);
        if !status.success() {
            let said =
                if errors.trim().is_empty() { output.lines().last().unwrap_or("no message") } else { errors.trim() };
            return Err(io::Error::other(format!("failed ({status}): {said}")));
        }
        Ok(output)
    }
}

fn read_back(file: &mut std::fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
