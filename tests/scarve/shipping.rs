//! Help, `init`, man pages and completions.

use std::path::Path;
use std::process::Command;

use crate::support::{Run, plan, read, scarve};

fn run_in(folder: &Path, arguments: &[&str]) -> Run {
    Run::of(scarve().current_dir(folder).args(arguments), "")
}

fn subcommands() -> Vec<String> {
    let help = Run::of(scarve().arg("--help"), "").stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap().lines();
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(str::to_owned).collect()
}

#[test]
fn every_command_has_an_example_in_its_help_and_its_man_page() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run_in(folder.path(), &["man", "man1"]).status, 0);
    assert!(subcommands().len() > 8);
    assert!(run_in(folder.path(), &["--help"]).stdout.contains("Example:\n  scarve "));
    for name in subcommands() {
        let help = run_in(folder.path(), &[&name, "--help"]).stdout;
        assert!(
            help.split_once("\nExample")
                .is_some_and(|(_, rest)| rest.contains(&format!("scarve {name}"))),
            "{help}"
        );
        let page =
            std::fs::read_to_string(folder.path().join(format!("man1/scarve-{name}.1"))).unwrap();
        assert!(page.contains(".SH EXAMPLES\n"), "{page}");
    }
}

#[test]
fn completions_know_the_commands_and_flags() {
    let script = |shell| Run::of(scarve().args(["completions", shell]), "").stdout;
    assert!(
        ["zsh", "fish"]
            .map(script)
            .iter()
            .all(|script| script.contains("audit") && script.contains("replace"))
    );
    let typed = "COMP_WORDS=(scarve plan --repl); COMP_CWORD=2; _scarve scarve --repl plan; echo \
                 \"${COMPREPLY[@]}\"";
    assert_eq!(
        Run::of(&mut Command::new("bash"), &format!("{}\n{typed}", script("bash"))).stdout,
        "--replace\n"
    );
}

#[test]
fn init_writes_a_file_that_plans_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run_in(folder.path(), &["init"]).status, 0);
    let file = folder.path().join("requests.yaml");
    assert_eq!(
        plan(&read("examples/cluster.txt"), &std::fs::read_to_string(&file).unwrap(), &[]).status,
        0
    );
    std::fs::write(&file, "mine").unwrap();
    assert_eq!(run_in(folder.path(), &["init", "--example"]).status, 2);
    assert_eq!(
        (
            std::fs::read_to_string(&file).unwrap().as_str(),
            folder.path().read_dir().unwrap().count()
        ),
        ("mine", 1)
    );
}

#[test]
fn the_keys_that_the_template_comments_out_are_real() {
    let is_key = |line: &&str| line.split_once(':').is_some_and(|(key, _)| !key.contains(' '));
    let template = read("examples/template.yaml");
    let keys = template.lines().filter_map(|line| line.strip_prefix("    # ")).filter(is_key);
    // These name things that the example cluster lacks.
    let keys = keys.filter(|line| !line.starts_with("features") && !line.starts_with("apart_from"));
    let run = plan(
        &read("examples/cluster.txt"),
        &keys.fold(template.clone(), |file, line| format!("{file}    {line}\n")),
        &[],
    );
    assert_eq!(run.status, 0, "{run:?}");
    assert!(run.stdout.contains("weekly"), "{run:?}");
}

#[test]
fn the_bundled_example_plans_in_an_empty_folder() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run_in(folder.path(), &["init", "--example"]).status, 0);
    assert!(
        run_in(folder.path(), &["plan", "requests.yaml", "--state", "cluster.txt"])
            .stdout
            .starts_with("Placed 1")
    );
}
