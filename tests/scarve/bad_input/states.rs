//! Bad conf files, JSON, tables and cluster descriptions, and input that is past a limit.

use super::is_refused;
use crate::reading::{run_on, sample};
use crate::support::{Run, plan, scarve};
use crate::transcript::{Transcript, requests};

fn show(text: &str) -> Run {
    run_on(&[("state", text.as_bytes())], &["show"])
}

#[test]
fn each_fault_is_named_with_its_line_and_text() {
    let node = "nodes:\n  n1:\n    sockets: 2\n    cores_per_socket: 4\n    memory: 1G\n";
    let twice = Transcript::default().text()
        + &Transcript::default().text().replace("CPUAlloc=0", "CPUAlloc=2");
    for (text, expected) in [
        (
            "NodeName=n1 RealMemroy=5",
            "state:1: RealMemroy: unknown key; did you mean `RealMemory`?\n  1 | NodeName=n1 \
             RealMemroy=5",
        ),
        ("NodeName=n1\nNodeNmae=n2", "state:2: NodeNmae: unknown key; did you mean `NodeName`?"),
        ("NodeName=n1\nName=gpu Core=0-3", "did you mean `Cores`?"),
        ("NodeName=n1 CPUs 4 Sockets=1", "state:1: `CPUs` is not of the form Key=Value"),
        ("NodeName=n1 CPUs=four", "state:1: CPUs: `four` is not a whole number"),
        ("NodeName=n1 Gres=gpu:h200:x", "Gres: `x` is not a whole number"),
        ("NodeName=n[1-3]\nNodeName=n3", "state:2: NodeName: n3 is defined twice"),
        (
            "NodeName=n1\nInclude nodes.conf",
            "state:2: the file that this Include names was not found",
        ),
        ("NodeName=n1\nPartitionName=p State=OPEN", "state:2: State: `OPEN` is none of UP"),
        (&twice, "CPUAlloc: 2 conflicts with the 0 that"),
        (&sample("json-26.05/nodes.json")[..3000], "the JSON ends early, so it is truncated"),
        (
            r#"{"nodes": [], "errors": [{"description": "Access denied"}]}"#,
            "Slurm answered with an error: Access denied",
        ),
        (
            "NODELIST            GRES                CPUS\nn1                  \
             gpu:a100_80gb:4(S:0-64\n",
            "state:2: `gpu:a100_80gb:4(S:0-` cannot be a value of GRES",
        ),
        (
            "NODELIST|CPUS|MEMORY\nn1|4|900\nn2|4",
            "state:3: this row does not fit the header's 3 columns",
        ),
        (
            "JOBID NAME USER ST NODELIST QOS\n\n7 in so many words R n1",
            "state:3: this row can be split",
        ),
        ("NodeName=\"n1 CPUs=4\"", "`n1 CPUs=4` is not a list of host names"),
        ("NODES NODELIST\n4 n[1-3]", "state:2: NODES is 4, but the row lists 3"),
        (&format!("{node}    gpu: 4"), "state:6: n1: gpu: unknown key; did you mean `gpus`?"),
        (&format!("{node}    gpus: 3"), "state:6: n1: gpus: they cannot be spread evenly"),
        (&format!("{node}partitions:\n  p: {{nodes: [n[1-2]]}}"), "in quotes"),
        (&node.replace("    memory: 1G\n", ""), "state:2: n1: `memory` is required"),
        (
            "NodeName=n1 Name=shard Count=12",
            "the state lacks nodes (it has only GRES lines); add the output of `scontrol -a -d \
             show nodes`",
        ),
        ("\x1f\0\0\0\x08\0\x01\x02\x03", "is not text"),
    ] {
        is_refused(&show(text), expected);
    }
    is_refused(
        &run_on(&[("state", b"NodeName=gpu49")], &["show", "gpu94"]),
        "did you mean `gpu49`?",
    );
}

#[test]
fn a_mistake_beside_the_requests_is_not_taken_for_surrounding_text() {
    let state = Transcript::default().text();
    let file = requests(&[("a", "cores: 1")]);
    is_refused(
        &plan(&state, &format!("objectve: nodes\n{file}"), &[]),
        "did you mean `objective`?",
    );
    is_refused(
        &plan(&state, &format!("{file}B:\n  users: u\n  cores: 1\n"), &[]),
        "B: unknown key",
    );
}

#[test]
fn each_limit_is_named() {
    let state = Transcript::default().text();
    let aliases: String = (1..9)
        .map(|level| format!("k{level}: &k{level} [{}]\n", format!("*k{},", level - 1).repeat(50)))
        .collect();
    let many: String =
        (0..2001).map(|number| format!("  r{number}: {{users: u, cores: 1}}\n")).collect();
    for (file, expected) in [
        (format!("k0: &k0 x\n{aliases}"), "limit"),
        (
            format!("k0: &k0 [{}]\nk1: [{}]", "x,".repeat(9000), "*k0,".repeat(9000)),
            "with its aliases expanded, it has more than the limit of 200000 values",
        ),
        ("[".repeat(100_000), "nested deeper than the limit of 100"),
        (format!("reservations:\n{many}"), "reservations: there are more than the limit of 2000"),
        ("#\n".repeat(1_100_000), "larger than the limit of 2 MiB"),
    ] {
        is_refused(&plan(&state, &file, &[]), expected);
    }
    for (text, expected) in [
        ("NodeName=a[1-999]b[1-999]".to_owned(), "more than the limit of 200000 nodes"),
        (
            "NodeName=a[1-150000]\nNodeName=b[1-150000]".into(),
            "the state passes the limit of 200000 nodes",
        ),
        ("NodeName=a[1-9999] Gres=gpu:1000".into(), "1000000 in all"),
        ("PartitionName=p Nodes=a[1-150000]\n".repeat(200), "the hostlists pass the limit"),
    ] {
        is_refused(&show(&text), expected);
    }
    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(2 << 30).unwrap();
    is_refused(
        &Run::of(scarve().args(["show", "--state"]).arg(huge.path()), ""),
        "larger than the limit of 1024 MiB",
    );
}

#[test]
fn includes_cannot_loop_nest_or_multiply_without_end() {
    let chain = |files: usize, copies: usize| {
        let file = |number: usize| {
            (
                format!("{number:02}.conf"),
                format!("Include {:02}.conf\n", number + 1).repeat(copies),
            )
        };
        let files: Vec<_> = (0..files).map(file).collect();
        run_on(
            &files.iter().map(|(name, text)| (name.as_str(), text.as_bytes())).collect::<Vec<_>>(),
            &["show"],
        )
    };
    is_refused(
        &run_on(&[("a.conf", b"Include b.conf"), ("b.conf", b"\nInclude ./a.conf")], &["show"]),
        "b.conf:2: this Include makes a cycle",
    );
    is_refused(&chain(20, 1), "nested deeper than the limit of 16");
    is_refused(&chain(10, 9), "the limit of 2000 files");
}
