//! What a plan minimises.

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Objective {
    StrandedGpus,
    Nodes,
}

impl Objective {
    pub const DEFAULT: [Self; 2] = [Self::StrandedGpus, Self::Nodes];
}
