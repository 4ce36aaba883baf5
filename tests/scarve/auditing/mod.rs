//! `scarve audit`.

mod findings;
mod output;
pub mod real;

use serde_json::Value;

use crate::support::{items, on_state, strings};

pub fn audit(state: &str, requests: Option<&str>) -> Value {
    on_state(state, &["audit", "--format", "json"], requests).json()
}

/// The errors and warnings, each as `severity rule name`.
pub fn problems(audit: &Value) -> Vec<String> {
    let found = items(&audit["findings"]).iter().filter(|finding| finding["severity"] != "info");
    let words = |finding: &Value| {
        [&finding["severity"], &finding["rule"], &finding["names"][0]]
            .map(|word| word.as_str().unwrap().to_owned())
    };
    found.map(|finding| words(finding).join(" ")).collect()
}

pub fn finding<'a>(audit: &'a Value, rule: &str) -> Option<&'a Value> {
    items(&audit["findings"]).iter().find(|finding| finding["rule"] == rule)
}

/// The fix of this rule's finding that has `words` in its summary.
fn fix<'a>(audit: &'a Value, rule: &str, words: &str) -> &'a Value {
    let fixes =
        items(&finding(audit, rule).unwrap_or_else(|| panic!("no {rule} in {audit:#}"))["fixes"]);
    let found = fixes.iter().find(|fix| fix["summary"].as_str().unwrap().contains(words));
    found.unwrap_or_else(|| panic!("no fix with `{words}` in {audit:#}"))
}

fn commands(fix: &Value) -> String {
    strings(&fix["commands"]).join("\n")
}
