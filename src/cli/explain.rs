//! `scarve explain`.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::Path;

use clap::{Args, ValueEnum};

use super::Exit;
use super::output::print;
use super::state::StateArguments;
use crate::deadline::Deadline;
use crate::input::InputError;
use crate::input::commands::Words;
use crate::report::explanation;
use crate::report::text::Detail;
use crate::{ExplainOptions, State, Verdict};

/// Say what Slurm does with a command or a pending job, why, and what works instead
#[derive(Args)]
#[command(after_help = "Examples:
  scarve explain -- scontrol create reservation res=gw user=llmgw nodes=gpu49 \\
      start=now duration=infinite TRES=gres/gpu:h200:4 corecnt=48
  scarve explain 'sbatch --exclusive --mem-per-cpu=8G job.sh'
  scarve explain -- scontrol update job 8812 TimeLimit=3-0
  scarve explain --job 8815")]
pub(super) struct Arguments {
    /// A line of scontrol, sbatch, srun or salloc, as words or as one string [default: standard
    /// input]
    #[arg(value_name = "COMMAND", conflicts_with = "job")]
    words: Vec<String>,
    /// A job in the queue
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    #[command(flatten)]
    state: StateArguments,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// With --format script, the fix to run
    #[arg(long, value_name = "NUMBER", default_value = "1")]
    fix: NonZeroUsize,
    /// Leave no node out of the text
    #[arg(long)]
    full: bool,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// One fix, with the checks of a plan
    Script,
}

impl Arguments {
    pub fn run(&self, deadline: Deadline) -> Result<Exit, InputError> {
        let words = self.job.is_none().then(|| self.words(deadline)).transpose()?;
        let owners = || words.as_ref().map(Words::named_owners).unwrap_or_default();
        let state = State::of(self.state.read_with(owners, deadline)?)?;
        let options = ExplainOptions { time_limit: deadline.left() };
        let explanation = match &words {
            Some(words) => state.explain_words(words, &options)?,
            None => {
                let id = self.job.as_deref().unwrap_or_default();
                state.explain_job(id, &options).map_err(|error| error.0)?
            }
        };
        match self.format {
            Format::Text if self.full => {
                let full =
                    explanation::text(Detail::Full, explanation.cluster, &explanation.result);
                print(anstream::stdout(), &full)?;
            }
            Format::Text => print(anstream::stdout(), &explanation.to_text())?,
            Format::Script => print(io::stdout(), &explanation.to_script(self.fix))?,
            Format::Json => print(io::stdout(), &explanation.to_json())?,
        }
        Ok(match explanation.verdict() {
            Verdict::Accepted => Exit::Yes,
            Verdict::Refused => Exit::No,
            Verdict::Unknown => Exit::Unknown,
        })
    }

    fn words(&self, deadline: Deadline) -> Result<Words, InputError> {
        if !self.words.is_empty() && self.words != ["-"] {
            return Words::of_arguments(&self.words);
        }
        if self.words.is_empty() && io::stdin().is_terminal() {
            return Err(InputError::new(
                "explain",
                "give a command after --, or --job ID; - reads a pasted one",
            ));
        }
        self.state.share_input_with(Path::new("-"))?;
        Words::of_text(&super::time_limit::read(Path::new("-"), deadline)?)
    }
}
