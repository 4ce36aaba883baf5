//! The JSON Schemas of request, cluster, study and model files, made from the declarations of their
//! keys. `schemas/` has a copy of each for editors.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::yaml::{Form, Keys};
use super::{requests, state, study};

pub(crate) fn of_requests() -> String {
    of_file(&requests::FILE_KEYS)
}

pub(crate) fn of_cluster() -> String {
    of_file(&state::DESCRIPTION_KEYS)
}

pub(crate) fn of_study() -> String {
    of_file(&study::STUDY_FILE_KEYS)
}

pub(crate) fn of_models() -> String {
    of_file(&study::MODEL_FILE_KEYS)
}

fn of_file(keys: &Keys) -> String {
    let mut generator = SchemaSettings::draft07().into_generator();
    let mut schema = of_mapping(keys, &mut generator);
    schema["title"] = keys.title.into();
    schema["$schema"] = json!(generator.settings().meta_schema);
    schema["definitions"] = generator.take_definitions(true).into();
    format!("{schema:#}\n")
}

fn of_mapping(keys: &Keys, generator: &mut SchemaGenerator) -> Value {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for key in (keys.list)() {
        let mut schema = of_form(key.form, generator);
        if key.is_required {
            required.push(key.name);
        } else {
            // A scenario removes a key by setting it to null.
            schema = json!({"anyOf": [schema, {"type": "null"}]});
        }
        properties.insert(key.name.to_owned(), described(schema, key.description));
    }
    let mut schema =
        json!({"type": "object", "additionalProperties": false, "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    described(schema, keys.description)
}

fn of_form(form: Form, generator: &mut SchemaGenerator) -> Value {
    let table = |values: Value| json!({"type": "object", "additionalProperties": values});
    match form {
        // An editor takes the name 2027.10 for a number, although scarve does not.
        Form::Text => json!({"type": ["string", "number", "boolean"]}),
        Form::AtLeast(minimum) => json!({"type": "integer", "minimum": minimum}),
        Form::Amount => json!({"type": ["string", "integer"], "minimum": 0}),
        Form::Decimal => json!({"type": "number", "minimum": 0}),
        Form::Truth => json!({"type": "boolean"}),
        Form::Schema(schema) => schema(generator).to_value(),
        Form::List(item) => {
            let item = of_form(*item, generator);
            json!({"anyOf": [item, {"type": "array", "items": item}]})
        }
        Form::Section(keys) => reference_to(keys, generator),
        Form::Sections(keys) => table(reference_to(keys, generator)),
        Form::Table(value) => table(of_form(*value, generator)),
    }
}

fn reference_to(keys: &Keys, generator: &mut SchemaGenerator) -> Value {
    let definition = of_mapping(keys, generator);
    generator.definitions_mut().insert(keys.title.to_owned(), definition);
    json!({"$ref": format!("#/definitions/{}", keys.title)})
}

fn described(mut schema: Value, description: &str) -> Value {
    if !description.is_empty() {
        schema["description"] = description.trim().into();
    }
    schema
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stored_schemas_are_those_of_the_keys() {
        for (name, schema) in [
            ("requests", super::of_requests()),
            ("cluster", super::of_cluster()),
            ("study", super::of_study()),
            ("models", super::of_models()),
        ] {
            let path = format!("schemas/{name}.schema.json");
            let stored = std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR")));
            assert_eq!(stored.unwrap(), schema, "run `scarve schema {name} > {path}`");
        }
    }
}
