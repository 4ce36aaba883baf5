//! Study and model files, checked against the cluster that a study starts from.

mod changes;
mod file;
mod keys;
mod models;
mod purchase;
mod resilience;
mod scenario;
mod sweep;
mod values;

pub(crate) use file::read_study;
pub(super) use keys::model_file::KEYS as MODEL_FILE_KEYS;
pub(super) use keys::study_file::KEYS as STUDY_FILE_KEYS;
pub(crate) use models::Models;
pub(crate) use values::future;
