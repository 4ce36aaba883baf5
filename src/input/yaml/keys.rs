//! Declaring the keys of a YAML mapping.
//!
//! One declaration says which keys are known, how the text of each is taken, and what the JSON
//! Schema tells an editor.

use schemars::{Schema, SchemaGenerator};

/// The keys that one kind of mapping may have.
pub(in crate::input) struct Keys {
    /// What the JSON Schema calls such a mapping.
    pub title: &'static str,
    pub description: &'static str,
    pub list: fn() -> Vec<Key>,
}

#[derive(Clone, Copy)]
pub(in crate::input) struct Key {
    pub name: &'static str,
    pub form: Form,
    pub is_required: bool,
    /// What an editor shows for it.
    pub description: &'static str,
}

/// What a key's value looks like.
#[derive(Clone, Copy)]
pub(in crate::input) enum Form {
    /// A name or free text. It is taken as typed, even if it looks like a number.
    Text,
    /// A whole number of at least this much.
    AtLeast(i32),
    /// A bare number, or text with a unit or a type, such as `800G`, `36h` or `h200:4`.
    Amount,
    /// A number that may have decimals.
    Decimal,
    Truth,
    /// Whatever this schema allows, such as one of a few words.
    Schema(fn(&mut SchemaGenerator) -> Schema),
    /// A list, or one value that stands for a list of one.
    List(&'static Form),
    /// A mapping with these keys.
    Section(&'static Keys),
    /// Mappings with these keys, each under a name that the user chooses.
    Sections(&'static Keys),
    /// Values of this form, each under a name that the user chooses.
    Table(&'static Form),
}

impl Form {
    /// A list of names, or of hostlists.
    pub const TEXTS: Self = Self::List(&Self::Text);

    /// The form of each single value.
    pub(super) fn of_items(self) -> Self {
        match self {
            Self::List(item) => *item,
            single => single,
        }
    }
}

pub(in crate::input) const fn optional(name: &'static str, form: Form) -> Key {
    Key { name, form, is_required: false, description: "" }
}

pub(in crate::input) const fn required(name: &'static str, form: Form) -> Key {
    Key { is_required: true, ..optional(name, form) }
}

impl Keys {
    pub fn names(&self) -> Vec<&'static str> {
        (self.list)().iter().map(|key| key.name).collect()
    }

    pub(super) fn names_at_any_depth(&self) -> Vec<&'static str> {
        let mut names = self.names();
        for key in (self.list)() {
            if let Form::Section(inner) | Form::Sections(inner) = key.form {
                names.extend(inner.names_at_any_depth());
            }
        }
        names
    }

    pub(super) fn form_of(&self, name: &str) -> Option<Form> {
        (self.list)().iter().find(|key| key.name == name).map(|key| key.form)
    }
}

/// Declares a module with a constant for the name of each key, and with `KEYS`, which lists them.
///
/// Doc comments become the descriptions in the JSON Schema, and `with other` takes in the keys of
/// another such module. A key that nothing reads is an unused constant, which the compiler reports.
macro_rules! declare_keys {
    (
        $(#[doc = $about:literal])*
        $visibility:vis mod $module:ident as $title:literal $(with $base:ident)? {
            $($(#[doc = $description:literal])* $constant:ident = $key:expr;)*
        }
    ) => {
        $(#[doc = $about])*
        $visibility mod $module {
            use super::*;

            $($(#[doc = $description])* pub(in crate::input) const $constant: &str = $key.name;)*

            pub(in crate::input) const KEYS: $crate::input::yaml::Keys = $crate::input::yaml::Keys {
                title: $title,
                description: concat!($($about),*),
                list: || {
                    let own = vec![$(
                        $crate::input::yaml::Key { description: concat!($($description),*), ..$key }
                    ),*];
                    [$(($base::KEYS.list)(),)? own].concat()
                },
            };
        }
    };
}
pub(in crate::input) use declare_keys;
