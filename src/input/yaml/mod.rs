//! What request, study, cluster and model files share: they are YAML.
//!
//! [`Document`] turns a source into a tree in which every value is kept as it was typed and every
//! key knows its line. [`Section`] reads one mapping of that tree, and [`Keys`] declares which keys
//! such a mapping may have.

mod document;
pub(super) mod edit;
mod keys;
mod load;
mod outline;
mod section;
mod spans;
mod surroundings;
mod tree;

pub(super) use document::{Document, skipped_lines};
pub(super) use keys::{Form, Key, Keys, declare_keys, optional, required};
pub(super) use outline::check_limits;
pub(super) use section::{Section, word};
pub(super) use tree::{Mapping, Member, Node, meaning_of};
