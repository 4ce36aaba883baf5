//! Who runs a command, and whom it names.

use super::reader::{Reader, abbreviates, key_and_value};
use super::shell::Words;
use crate::cluster::{Access, Rule};

impl Words {
    /// The user that `sudo` or `runuser` runs the command as.
    pub(super) fn runner(&self) -> Option<&str> {
        let is_switch = |word: &String| matches!(word.rsplit('/').next(), Some("sudo" | "runuser"));
        let options = &self.before[self.before.iter().position(is_switch)? + 1..];
        let named = options.iter().enumerate().find_map(|(position, option)| {
            let attached = match option.strip_prefix("--") {
                Some(long) => long.strip_prefix("user")?.trim_start_matches('='),
                None => option.strip_prefix('-')?.split_once('u')?.1,
            };
            let next = || options.get(position + 1).map(String::as_str);
            Some(attached).filter(|name| !name.is_empty()).or_else(next)
        });
        Some(named.unwrap_or("root"))
    }

    /// The users and groups that are worth looking up on a live cluster.
    pub(crate) fn named_owners(&self) -> Access {
        let named_by = |full: &str| {
            let settings = self.arguments.iter().filter_map(|word| key_and_value(word));
            let lists = settings.filter(|(key, ..)| abbreviates(key, full, 1));
            let names = lists.flat_map(|(.., list)| list.split(','));
            let names = names.map(|name| name.trim_start_matches(['+', '-']));
            names.filter_map(|name| crate::input::names::usable(name).ok()).collect()
        };
        Access { users: named_by("Users"), groups: named_by("Groups"), ..Access::default() }
    }
}

impl Reader<'_> {
    /// Only root, `SlurmUser` and operators may make or change a reservation. `failed` is how the
    /// controller's errors begin for this command.
    pub(super) fn check_runner(&mut self, words: &Words, failed: &str) {
        let Some(user) = words.runner().filter(|user| !matches!(*user, "root" | "slurm")) else {
            return;
        };
        let rule = "only root, SlurmUser and those with an AdminLevel may do this";
        let accounting = &self.cluster.accounting;
        let has_no_levels = self.cluster.settings.has_slurmdbd == Some(false);
        match accounting.is_operator.get(user).or(has_no_levels.then_some(&false)) {
            Some(true) => {}
            Some(false) => {
                let error = format!("{failed}Invalid user id");
                self.mend(error, Rule::ReservationAccess, format!("{rule}, and {user} has none"));
            }
            None => {
                let message = format!("{rule}, and the state does not show that of {user}");
                self.doubt = Some(Rule::AccessUnknown.says(message));
            }
        }
    }
}
