//! What the keys of a request are read against.

use crate::cluster::{Cluster, GpuType, Megabytes};
use crate::input::InputError;
use crate::input::yaml::Section;
use crate::request::Numbered;

/// What requests may do beyond the usual, which depends on what they are read for.
#[derive(Clone, Copy, Default)]
pub(in crate::input) struct Allowances<'a> {
    /// The GPU types of nodes that a study could add, which the cluster need not have.
    pub gpu_types: &'a [GpuType],
    /// The memory of each type of GPU for which the file states it.
    pub gpu_memory: &'a [(String, Megabytes)],
    /// Further names for `apart_from`: entries that have ended, or that a scenario adds or drops.
    pub names: &'a [String],
    /// A request whose start has passed keeps what is left of its time, and is no error.
    pub resumes: bool,
    /// The reservations are to be made, so their owners have to exist. Those of a study need not.
    pub needs_owners: bool,
}

/// One entry of a file, with everything that it is checked against.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub section: &'a Section<'a>,
    pub cluster: &'a Cluster,
    /// The names of the requests that are read together with this one, and its own.
    pub request_names: &'a [&'a str],
    pub allowances: Allowances<'a>,
}

impl Context<'_> {
    /// Whether the cluster has the entry's reservation already.
    pub fn is_applied(&self) -> bool {
        let name = &self.section.name;
        let first_wave = Numbered::Wave.name(name, 0);
        let waves = first_wave.trim_end_matches('0');
        self.cluster.reservation_or_stand_in(name).is_some()
            || self.cluster.reservations.iter().any(|held| {
                held.answers_to(name) || (self.is_maintenance() && held.name.starts_with(waves))
            })
    }

    /// Whether the entry stands under `maintenance`.
    pub fn is_maintenance(&self) -> bool {
        self.section.takes("at_most")
    }
}

/// The value that an entry gives to one key. Its errors name the key and its line.
pub(super) struct Given<'a> {
    pub key: &'static str,
    pub context: Context<'a>,
}

impl<'a> Given<'a> {
    pub fn cluster(&self) -> &'a Cluster {
        self.context.cluster
    }

    /// A single value.
    pub fn one<T>(&self, read: impl FnOnce(&str) -> Result<T, String>) -> Result<T, InputError> {
        self.context.section.required(self.key, read)
    }

    /// A list, one value, or several with commas between them.
    pub fn each<T>(&self, read: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, InputError> {
        Ok(self.context.section.comma_list(self.key, read)?.unwrap_or_default())
    }

    /// A list or one value, where `read` finds the items in each value, as in a hostlist.
    pub fn expanded<T>(
        &self,
        read: impl Fn(&str) -> Result<Vec<T>, String>,
    ) -> Result<Vec<T>, InputError> {
        Ok(self.context.section.list(self.key, read)?.unwrap_or_default())
    }

    pub fn error(&self, cause: &str) -> InputError {
        self.context.section.error(self.key, cause)
    }
}
