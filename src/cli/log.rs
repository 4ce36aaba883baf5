//! The log that `-v` writes to standard error.

use std::io;

use tracing::Level;
use tracing_subscriber::fmt::time::Uptime;

/// One `-v` gives the stages, bounds, cuts and limits of a search, and a second one each step in
/// them.
pub(super) fn start(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::INFO,
        _ => Level::DEBUG,
    };
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(level)
        .with_timer(Uptime::default())
        .with_target(false)
        .with_level(false)
        // With standard error closed there is nobody left to tell.
        .log_internal_errors(false)
        .init();
}

/// A spinner or a bar would be torn by the log's lines.
pub(super) fn is_on() -> bool {
    tracing::enabled!(Level::INFO)
}
