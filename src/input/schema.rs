//! JSON Schemas of request, cluster, study and model files. The types that they are made from also
//! say which keys are known.

use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde_json::Value;

use super::requests::RequestFile;
use super::state::ClusterFile;
use super::study::{ModelFile, StudyFile};

// A list, or one value standing for a list of one.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only describes a value")]
pub(super) enum List<T> {
    One(T),
    Many(Vec<T>),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only describes a value")]
pub(super) enum Scalar {
    Bare(u64),
    Written(String),
}

fn of<T: JsonSchema>() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<T>()
}

pub(super) fn keys<T: JsonSchema>() -> Vec<String> {
    of::<T>()
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(|properties| properties.keys().cloned())
        .collect()
}

pub(crate) fn of_requests() -> String {
    format!("{:#}\n", of::<RequestFile>().as_value())
}

pub(crate) fn of_cluster() -> String {
    format!("{:#}\n", of::<ClusterFile>().as_value())
}

pub(crate) fn of_study() -> String {
    format!("{:#}\n", of::<StudyFile>().as_value())
}

pub(crate) fn of_models() -> String {
    format!("{:#}\n", of::<ModelFile>().as_value())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stored_schemas_are_those_of_the_types() {
        assert_eq!(
            super::of_requests(),
            include_str!("../../schemas/requests.schema.json"),
            "run `scarve schema requests`"
        );
        assert_eq!(
            super::of_cluster(),
            include_str!("../../schemas/cluster.schema.json"),
            "run `scarve schema cluster`"
        );
        assert_eq!(
            super::of_study(),
            include_str!("../../schemas/study.schema.json"),
            "run `scarve schema study`"
        );
        assert_eq!(
            super::of_models(),
            include_str!("../../schemas/models.schema.json"),
            "run `scarve schema models`"
        );
    }
}
