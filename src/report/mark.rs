//! The marks that say what holds a core or a GPU, in text, JSON and pages alike.

use anstyle::{AnsiColor, Style};

/// What holds a core or GPU. Where several apply, the later in this list is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Mark {
    Free,
    /// The node is in use by more than the state lists.
    Unknown,
    Unavailable,
    Specialised,
    ReservedLater,
    Reserved,
    Job,
    /// By a job that runs in the reservation.
    ReservedInUse,
    /// With the request's letter.
    Planned(char),
}

impl Mark {
    fn look(self) -> (char, Style) {
        match self {
            Self::Free => ('.', Style::new()),
            Self::Unknown => ('?', AnsiColor::Magenta.on_default()),
            Self::Unavailable => ('x', AnsiColor::Red.on_default()),
            Self::Specialised => ('s', Style::new().dimmed()),
            Self::ReservedLater => ('l', AnsiColor::Blue.on_default()),
            Self::Reserved => ('r', AnsiColor::Cyan.on_default()),
            Self::Job => ('j', AnsiColor::Yellow.on_default()),
            Self::ReservedInUse => ('u', AnsiColor::Cyan.on_default().bold()),
            Self::Planned(letter) => (letter, AnsiColor::Green.on_default().bold()),
        }
    }

    pub fn symbol(self) -> char {
        self.look().0
    }

    /// The symbol in its colour.
    pub fn drawn(self) -> String {
        let (symbol, style) = self.look();
        format!("{style}{symbol}{style:#}")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Free => "free",
            Self::Unknown => "unknown",
            Self::Unavailable => "unavailable",
            Self::Specialised => "specialised",
            Self::ReservedLater => "reserved later",
            Self::Reserved => "reserved",
            Self::Job => "job",
            Self::ReservedInUse => "reserved in use",
            Self::Planned(_) => "planned",
        }
    }
}
