//! What a report folds, and what `--full` opens.

use itertools::Itertools;

use super::on_the_example;
use crate::support::{Run, explain, plan};
use crate::transcript::{Transcript, requests};

#[test]
fn a_plan_of_one_request_fits_one_screen_and_the_recipe_is_behind_the_flag() {
    let folded = on_the_example("plan examples/gateway.yaml");
    let full = on_the_example("plan examples/gateway.yaml --full");
    assert!(folded.lines().skip(2).count() <= 24, "{folded}");
    assert!(folded.contains("--full adds 2 ways to protect the memory"), "{folded}");
    assert!(!folded.contains("sacctmgr"), "{folded}");
    assert!(full.contains("sacctmgr -i add qos"), "{full}");
    assert!(!full.contains("--full"), "{full}");
}

fn of_many(count: usize, arguments: &[&str]) -> Run {
    let each = (1..=count).map(|number| {
        (format!("r{number}"), format!("cores: 1, memory: {number}G, nodes: n{number}"))
    });
    let each = each.collect_vec();
    let each = each.iter().map(|(name, keys)| (name.as_str(), keys.as_str())).collect_vec();
    plan(&Transcript::with_nodes(count).text(), &requests(&each), arguments)
}

#[test]
fn a_warning_appears_once_with_all_that_it_concerns() {
    let run = of_many(10, &[]);
    assert_eq!(run.prose().matches("[memory-not-held]").count(), 1, "{}", run.stdout);
    let names = "r1, r2, r3, r4, r5, r6, r7, r8, r9 and r10: Slurm does not hold memory";
    assert!(run.prose().contains(names), "{}", run.stdout);
    assert!(run.prose().contains("The figures are for r1."), "{}", run.stdout);
    let page = of_many(10, &["--format", "html"]).stdout;
    assert_eq!(page.matches("[memory-not-held]").count(), 1);
}

#[test]
fn many_commands_are_counted_and_never_shown_in_part() {
    let commands = |run: &Run| run.stdout.matches("scontrol create reservation").count();
    let folded = of_many(35, &[]);
    assert_eq!(commands(&folded), 0);
    assert!(folded.stdout.contains("It takes 35 commands."), "{}", folded.stdout);
    assert_eq!(commands(&of_many(35, &["--full"])), 35);
}

#[test]
fn a_large_study_shows_its_first_scenarios_and_the_whole_grid() {
    let of = |flag: &str| on_the_example(&format!("whatif examples/studies/sweep.yaml{flag}"));
    let (folded, full) = (of(""), of(" --full"));
    assert!(folded.ends_with("--full adds the rows of 21 more scenarios.\n"), "{folded}");
    assert!(!full.contains("--full"), "{full}");
    assert!(full.lines().count() >= folded.lines().count() + 20, "{full}");
    let grids = |text: &str| text[text.find("class-size: by").unwrap()..].to_owned();
    assert!(grids(&folded).starts_with(&grids(&full)), "{folded}{full}");
}

#[test]
fn an_explanation_has_every_node_behind_the_flag() {
    let state = Transcript::with_nodes(15).text();
    let line = "scontrol create reservation Users=u Nodes=n[1-15] CoreCnt=30 Start=now Duration=9";
    let of = |arguments: &[&str]| explain(&state, line, arguments).stdout;
    let (folded, full) = (of(&[]), of(&["--full"]));
    assert_eq!([&folded, &full].map(|text| text.matches(": cores ").count()), [12, 15], "{full}");
    assert!(folded.contains("and 3 more, which --full adds"), "{folded}");
}

#[test]
fn every_time_in_a_command_is_said_in_words() {
    for format in ["text", "script", "html"] {
        let report = on_the_example(&format!("plan examples/term.yaml --format {format}"));
        let times = report.split("Time=uts").skip(1).filter_map(|rest| rest.get(..10));
        let times = times.filter(|time| time.parse::<u64>().is_ok()).unique().collect_vec();
        assert!(times.len() > 3, "{report}");
        for time in times {
            assert!(report.contains(&format!("uts{time} is ")), "{format} lacks {time}");
        }
        assert!(report.contains("uts1799139600 is Tue 2027-01-05 09:00:00 +00:00"), "{report}");
    }
}
