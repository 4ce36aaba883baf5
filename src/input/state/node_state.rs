//! What the words of a node's state mean.

/// State words under which the controller offers a node to no reservation of cores.
const UNAVAILABLE: [&str; 14] = [
    "DOWN",
    "DRAIN",
    "DRAINED",
    "DRAINING",
    "ERROR",
    "FAIL",
    "FAILING",
    "FUTURE",
    "INVAL",
    "INVALID_REG",
    "NOT_RESPONDING",
    "POWERING_DOWN",
    "REBOOT_ISSUED",
    "UNKNOWN",
];

pub(super) fn is_available(state: &str) -> bool {
    !state.contains('*') && !state.split('+').any(|word| UNAVAILABLE.contains(&word))
}
