//! Runs one of Slurm's clients, or `getent`, within a time limit.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use wait_timeout::ChildExt;

/// The longest wait for answers that a state can do without.
const LONGEST_EXTRA: Duration = Duration::from_secs(10);

pub(super) struct Answer {
    pub status: ExitStatus,
    pub output: String,
    pub errors: String,
}

/// The time that a series of commands has between them.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    started: Instant,
    limit: Duration,
}

impl Budget {
    pub fn of(limit: Duration) -> Self {
        Self { started: Instant::now(), limit }
    }

    fn left(self) -> Duration {
        self.limit.saturating_sub(self.started.elapsed())
    }

    /// A part of what is left, so that a command that hangs leaves time for the work itself.
    pub fn for_extras(self) -> Self {
        Self::of((self.left() / 5).min(LONGEST_EXTRA))
    }

    /// For a command that is as quick as those before it unless something is wrong.
    pub fn for_checks(self) -> Self {
        Self::of(self.left() / 2)
    }

    pub fn run(self, command: &mut Command) -> io::Result<Answer> {
        // Files, not pipes: a pipe would block on a large answer, or on a helper that outlives the
        // client.
        let mut output = tempfile::tempfile()?;
        let mut errors = tempfile::tempfile()?;
        let mut child = command
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(errors.try_clone()?)
            .spawn()?;
        let Some(status) = child.wait_timeout(self.left())? else {
            child.kill()?;
            child.wait()?;
            let seconds = self.limit.as_secs_f64();
            return Err(io::Error::other(format!(
                "no answer within the time limit of {seconds} s; is slurmctld up? `scontrol ping` \
                 tells"
            )));
        };
        Ok(Answer { status, output: read_back(&mut output)?, errors: read_back(&mut errors)? })
    }

    /// The output of a command that has to succeed.
    pub fn output(self, command: &mut Command) -> io::Result<String> {
        let Answer { status, output, errors } = self.run(command)?;
        if status.success() {
            return Ok(output);
        }
        let said = if errors.trim().is_empty() {
            output.lines().last().unwrap_or("no message")
        } else {
            errors.trim()
        };
        Err(io::Error::other(format!("failed ({status}): {said}")))
    }
}

/// The command of a line whose words have no spaces in them, without the settings that would change
/// its output.
pub(super) fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    // Epoch seconds mean the same in every zone and across clock changes (rule
    // `time-is-client-local`).
    command
        .args(words)
        .env("SLURM_TIME_FORMAT", "%s")
        // Otherwise a long list of array tasks is cut short.
        .env("SLURM_BITSTR_LEN", "0")
        .env_remove("SLURM_JSON")
        .env_remove("SLURM_YAML");
    let is_filter = |name: &OsStr| name.as_encoded_bytes().starts_with(b"SQUEUE_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_filter(name)) {
        command.env_remove(name);
    }
    command
}

/// A word that nobody can have put into a job, since it is made up anew for each command.
pub(super) fn fresh_word() -> String {
    format!("x{:012x}", fastrand::u64(..1 << 48))
}

fn read_back(file: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
