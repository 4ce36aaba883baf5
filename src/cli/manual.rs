//! `scarve completions` and `scarve man`, both made from the definitions behind `--help`.

use std::io;
use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::output::{print, save};
use super::{Cli, Exit};
use crate::input::InputError;

/// Print the completions for a shell
#[derive(Args)]
#[command(after_help = "Example:\n  source <(scarve completions bash)")]
pub(super) struct Completions {
    #[arg(value_enum)]
    shell: Shell,
}

impl Completions {
    pub fn run(&self) -> Result<Exit, InputError> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "scarve", &mut script);
        print(io::stdout(), &String::from_utf8_lossy(&script)).map(|()| Exit::Yes)
    }
}

/// Print the man page, or write one for each command into a folder
#[derive(Args)]
#[command(after_help = "Examples:\n  scarve man | man -l -\n  scarve man ~/.local/share/man/man1")]
pub(super) struct Man {
    folder: Option<PathBuf>,
}

impl Man {
    pub fn run(&self) -> Result<Exit, InputError> {
        let mut top = Cli::command().disable_help_subcommand(true);
        top.build();
        let Some(folder) = &self.folder else {
            return print(io::stdout(), &page(&top)).map(|()| Exit::Yes);
        };
        std::fs::create_dir_all(folder).map_err(|error| {
            InputError::new(folder.display().to_string(), format!("cannot be made: {error}"))
        })?;
        for command in [&top].into_iter().chain(top.get_subcommands()) {
            let name = command.get_display_name().unwrap_or(command.get_name());
            save(&folder.join(format!("{name}.1")), &page(command))?;
        }
        Ok(Exit::Yes)
    }
}

fn page(command: &clap::Command) -> String {
    let mut roff = Vec::new();
    let man = clap_mangen::Man::new(command.clone())
        .source(concat!("scarve ", env!("CARGO_PKG_VERSION")));
    man.render(&mut roff).expect("writing to memory cannot fail");
    // What follows the options in `--help` is the examples, under a heading of their own.
    let roff =
        String::from_utf8_lossy(&roff).replace(".SH EXTRA\nExamples:\n", ".SH EXTRA\nExample:\n");
    roff.replace(".SH EXTRA\nExample:\n", ".SH EXAMPLES\n.nf\n")
}
