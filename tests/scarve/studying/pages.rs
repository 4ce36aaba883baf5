//! Pages in headless Chromium. They are `#[ignore]`d, and `scripts/test-pages` runs them. Each
//! leaves its page and a screenshot in `target/tmp/pages`.

use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};

use super::examples::example;
use super::{number, run};
use crate::support::{Run, scarve, strings};
use crate::transcript::{HOUR, Transcript, requests};

/// What every page is asked. `more` is the test's own expression.
const PROBE: &str = r#"<script>
const all = selector => [...document.querySelectorAll(selector)];
const texts = selector => all(selector).map(element => element.textContent);
addEventListener("load", () => {
  const found = {
    overflows: document.documentElement.scrollWidth > innerWidth,
    outside: all("[src], [href], [action], link, iframe, object, img").length
      + performance.getEntriesByType("resource").length,
    scripts: all("script").length,
    idle_buttons: all("button[hidden], input[hidden]").length,
    height: document.documentElement.scrollHeight,
  };
  found.more = MORE;
  const encoded = encodeURIComponent(JSON.stringify(found));
  document.documentElement.textContent = "FOUND" + encoded + "FOUND";
});
</script>"#;

fn chromium(page: &Path, width: usize, action: &str) -> Run {
    let profile = tempfile::tempdir().unwrap();
    assert!(
        Command::new("chromium").arg("--version").output().is_ok(),
        "found no chromium; scripts/test-pages installs it"
    );
    let mut command = Command::new("chromium");
    // The sandbox does not start as root. No name resolves, so that the browser contacts nobody.
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--hide-scrollbars",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    command.args([
        "--disable-background-networking",
        "--enable-logging=stderr",
        "--no-pdf-header-footer",
        action,
    ]);
    command
        .arg(format!("--window-size={width},1800"))
        .arg(format!("--user-data-dir={}", profile.path().display()));
    let run = Run::of(command.arg(page), "");
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!(!run.stderr.contains(":CONSOLE"), "{}", run.stderr);
    run
}

fn saved(name: &str, text: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(name), text).unwrap();
    folder.join(name)
}

fn probed(name: &str, page: &str, width: usize, more: &str) -> Value {
    let with_probe =
        saved(&format!("{name}-probe.html"), &format!("{page}{}", PROBE.replace("MORE", more)));
    let dump = chromium(&with_probe, width, "--dump-dom").stdout;
    let mut pieces = dump.split("FOUND").nth(1).unwrap().split('%');
    let first = pieces.next().unwrap().bytes();
    let rest = pieces.flat_map(|piece| {
        [u8::from_str_radix(&piece[..2], 16).unwrap()].into_iter().chain(piece[2..].bytes())
    });
    let found: Value = serde_json::from_slice(&first.chain(rest).collect_vec()).unwrap();
    let common = ["overflows", "outside", "scripts", "idle_buttons"].map(|key| found[key].clone());
    assert_eq!(common, [json!(false), json!(0), json!(2), json!(0)], "{name} at {width} pixels");
    found
}

fn opened(name: &str, page: &str, more: &str) -> Value {
    let path = saved(&format!("{name}.html"), page);
    chromium(&path, 1160, &format!("--screenshot={}", path.with_extension("png").display()));
    probed(name, page, 1160, more)
}

fn printed_pages(name: &str, page: &str) -> usize {
    let path = saved(&format!("{name}.html"), page);
    chromium(&path, 1160, &format!("--print-to-pdf={}", path.with_extension("pdf").display()));
    let pdf = std::fs::read(path.with_extension("pdf")).unwrap();
    String::from_utf8_lossy(&pdf).matches("/Type /Page\n").count()
}

#[test]
#[ignore = "needs Chromium: scripts/test-pages"]
fn a_plan_has_its_map_its_timeline_and_commands_to_copy() {
    let page = example("plan", "term", "html").stdout;
    let more = r#"({gpus: all(".node .gpu").length, nodes: all(".node").length,
        lanes: all(".track").length,
        copied: (all("button")[0].click(), getSelection().toString())})"#;
    let found = &opened("plan", &page, more)["more"];
    assert_eq!(number(&found["gpus"]), 8 * number(&found["nodes"]));
    assert!(number(&found["lanes"]) > 5, "{found}");
    assert_eq!(
        found["copied"],
        strings(&example("plan", "term", "json").json()["commands"]).join("\n")
    );
    probed("plan", &page, 500, "0");
    assert!((1..=6).contains(&printed_pages("plan", &page)));
    let ways_out =
        opened("conflict", &example("plan", "conflict", "html").stdout, r#"texts("ol li")[0]"#);
    assert!(
        ways_out["more"].as_str().unwrap().starts_with("demo: gpus h200:5 -> h200:3"),
        "{ways_out}"
    );
}

#[test]
#[ignore = "needs Chromium: scripts/test-pages"]
fn studies_have_their_tables_and_charts() {
    let more = r#"[all(".heat tbody td").length, texts(".heat .no").length,
        all(".chart tbody tr").length]"#;
    assert_eq!(
        opened("sweep", &example("whatif", "studies/sweep", "html").stdout, more)["more"],
        json!([35, 15, 5])
    );
    let buy =
        opened("buy", &example("whatif", "studies/buy", "html").stdout, r#"texts(".node h3")"#);
    assert!(strings(&buy["more"]).contains(&"large1"), "{buy}");
    let losses = opened(
        "resilience",
        &example("whatif", "studies/resilience", "html").stdout,
        r#"all(".verdict.no").length"#,
    );
    assert_eq!(losses["more"], 3);
    let counts = opened(
        "capacity",
        &example("capacity", "shapes", "html").stdout,
        r#"texts("tbody tr:first-child td").slice(0, 2)"#,
    );
    assert_eq!(counts["more"], json!(["9", "11"]));
}

#[test]
#[ignore = "needs Chromium: scripts/test-pages"]
fn no_two_kinds_of_use_differ_only_in_colour() {
    let page =
        Run::of(scarve().args(["show", "--state", "examples/cluster.txt", "--format", "html"]), "")
            .stdout;
    let more = r#"["job", "reserved", "reserved-later", "unavailable", "specialised", "unknown"]
      .map(name => {
        const element = document.body.appendChild(document.createElement("i"));
        const sample = Object.assign(element, {className: name});
        return getComputedStyle(sample).backgroundImage.replace(/rgba?\(.*?\)/g, "");
    })"#;
    let found = opened("show", &page, more);
    let patterns = strings(&found["more"]);
    assert!(patterns.iter().all_unique(), "{patterns:?}");
    assert!(!patterns.contains(&"none"), "{patterns:?}");
}

#[test]
#[ignore = "needs Chromium: scripts/test-pages"]
fn a_thousand_nodes_stay_short_and_can_be_searched() {
    let job = |state: Transcript, node: i64| {
        state.job(
            &format!("n{node}"),
            &format!("0-{}", node % 30),
            &format!("0-{}", node % 7),
            1000,
            node * HOUR / 10,
        )
    };
    let state = (1..=1000).fold(Transcript::with_nodes(1000), job).text();
    let page = Run::of(scarve().args(["show", "--state", "-", "--format", "html"]), &state).stdout;
    let more = r#"[all(".node").length, (Object.assign(all("input")[0], {value: "n777"}).oninput(),
        all(".node").filter(card => card.checkVisibility()).map(card => card.dataset.names))]"#;
    let found = opened("thousand", &page, more);
    assert_eq!(found["more"], json!([1000, ["n777"]]));
    assert!(number(&found["height"]) < 2500, "{} pixels, {} bytes", found["height"], page.len());
    assert!(page.len() < 3 << 20, "{} pixels, {} bytes", found["height"], page.len());
    assert!((1..=6).contains(&printed_pages("thousand", &page)));
}

#[test]
#[ignore = "needs Chromium: scripts/test-pages"]
fn users_text_stays_text() {
    let hostile = r#""><img/src=x/onerror=alert(1)></title><script>alert(1)</script>&amp;"#;
    let state = Transcript::default().job("n1", "0", "", 1, HOUR).reservation(
        hostile,
        "n1",
        "1",
        0,
        (0, HOUR),
        "",
    );
    let state = state
        .text()
        .replace("alice(", &format!("{hostile}("))
        .replace("= test", &format!("= {hostile}"));
    let quoted = json!(hostile);
    let study = format!(
        "{}title: {quoted}\nscenarios: {{{quoted}: {{sweep: {{requests.r.cores: [1, 32], \
         requests.r.gpus: [0, 1]}}}}}}\nresilience: {{groups: {{{quoted}: n1}}}}\n",
        requests(&[("r", "cores: 1")])
    );
    let page = run("whatif", &state, &study, &["--format", "html"]).stdout;
    let found = opened(
        "hostile",
        &page,
        r#"[texts("h1")[0], texts(".context")[0], texts(".node")[0], texts(".timeline")[0]]"#,
    );
    assert!(strings(&found["more"]).iter().all(|text| text.contains(hostile)), "{found}");
}
