//! Why a plan within a study is a no or an unknown, in one paragraph.

use itertools::Itertools;

use crate::cluster::Cluster;
use crate::plan::{Conflict, Undecided};
use crate::report::conflict::Wording;
use crate::report::frame::cited;
use crate::report::text::undecided_headline;

pub(super) fn conflict_in_words(cluster: &Cluster, conflict: &Conflict) -> String {
    let wording = Wording { cluster, conflict };
    [wording.headline()].into_iter().chain(wording.reasons()).join(" ")
}

pub(super) fn undecided_in_words(undecided: &Undecided) -> String {
    [undecided_headline(undecided).to_owned()]
        .into_iter()
        .chain(undecided.causes.iter().map(cited))
        .join(" ")
}
