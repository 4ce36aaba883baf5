//! The progress bar of a study. It is drawn on standard error, and only if that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::log;
use crate::study::Meter;

impl Meter for ProgressBar {
    fn expect(&self, pieces: usize) {
        self.inc_length(pieces as u64);
    }

    fn finish(&self, pieces: usize) {
        self.inc(pieces as u64);
    }
}

pub(super) fn with_bar<T>(work: impl FnOnce(&dyn Meter) -> T) -> T {
    let style = ProgressStyle::with_template(
        "{elapsed:>3} [{bar:30}] {pos}/{len}; Ctrl-C shows what is done",
    );
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar = if log::is_on() { ProgressBar::hidden() } else { ProgressBar::new(0) };
    bar.set_style(style);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    let result = work(&bar);
    bar.finish_and_clear();
    result
}
