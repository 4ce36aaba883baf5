//! Commands that were put to real controllers, with the outcomes that were recorded then.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::Value;

use super::score::Score;
use crate::support::{explain_json, items, repository};

#[test]
fn verdicts_and_holds_are_as_recorded() {
    let root = std::env::var_os("SCARVE_RECORDED")
        .map_or(repository("tests/data/recorded"), PathBuf::from);
    let mut scores = BTreeMap::<String, Score>::new();
    for folder in root.read_dir().unwrap().map(|entry| entry.unwrap().path()).sorted() {
        let read = |file: &str| std::fs::read_to_string(folder.join(file)).unwrap();
        let state = read("cluster.txt");
        let name = folder.file_name().unwrap().to_str().unwrap();
        for real in
            read("cases.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap())
        {
            let said = explain_json(&state, real["command"].as_str().unwrap());
            assert!(said["verdict"] != "refused" || !items(&said["causes"]).is_empty(), "{said}");
            if let Some(difference) =
                scores.entry(name[..5].to_owned()).or_default().add(&real, &said)
            {
                println!("{name}, {difference}: {real}\n  {} {}", said["holds"], said["causes"]);
            }
        }
    }
    scores.iter().for_each(|(release, score)| println!("Slurm {release}: {score}"));
    assert!(
        scores["26.05"].verdicts() >= 99.0
            && scores["26.05"].named_holds() >= 95.0
            && scores["24.11"].verdicts() >= 97.0
    );
}
