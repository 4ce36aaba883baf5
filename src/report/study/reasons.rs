//! Why a plan within a study is a no or an unknown, in one paragraph.

use itertools::Itertools;

use crate::cluster::Cluster;
use crate::plan::{Conflict, Undecided};
use crate::report::conflict::Wording;
use crate::report::frame::cited;
use crate::report::text::doubt_headline;

pub(super) fn conflict_in_words(cluster: &Cluster, conflict: &Conflict) -> String {
    let wording = Wording { cluster, conflict };
    [wording.headline()].into_iter().chain(wording.reasons()).join(" ")
}

pub(super) fn doubt_in_words(doubt: &Undecided) -> String {
    [doubt_headline(doubt).to_owned()].into_iter().chain(doubt.causes.iter().map(cited)).join(" ")
}
