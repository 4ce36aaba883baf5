//! Shell prompts and the commands typed at them.

use crate::input::text::offset_in;

/// The commands whose output says something about a cluster, and those that run one of them
/// elsewhere.
const KNOWN: [&str; 14] = [
    "cat",
    "curl",
    "date",
    "export",
    "pdsh",
    "readlink",
    "sacctmgr",
    "scontrol",
    "sinfo",
    "slurmd",
    "squeue",
    "srun",
    "ssh",
    "timedatectl",
];

pub(super) struct Prompt<'a> {
    /// What the shell printed, such as `[root@gpu49 ~]`.
    pub shell: &'a str,
    pub command: &'a str,
}

impl<'a> Prompt<'a> {
    /// `$ date`, `[root@head ~]# date`, `me@head:~$ sudo date`, or a bare `scontrol show nodes`.
    pub fn of(line: &'a str) -> Option<Self> {
        let mut signs =
            line.char_indices().take(100).take_while(|&(_, character)| character != '=');
        let sign = signs.find(|&(at, character)| {
            "$#%>+❯".contains(character)
                && line[at + character.len_utf8()..].chars().next().is_none_or(char::is_whitespace)
        });
        let Some((at, sign)) = sign else {
            let bare = line.starts_with("scontrol ")
                || line.starts_with("export TZ=")
                || line == "date -Iseconds";
            return bare.then_some(Self { shell: "", command: line });
        };
        let prompt = Self { shell: &line[..at], command: line[at + sign.len_utf8()..].trim() };
        // `#` also begins a comment, and the other signs also follow a node's state in `sinfo`.
        let unmistakable = (sign == '$' && at == 0)
            || (prompt.shell.contains('@') && !prompt.shell.contains("  ") && sign != '>');
        (unmistakable || prompt.is_known()).then_some(prompt)
    }

    /// The program's name, without `sudo` or settings before it.
    pub fn program(&self) -> &'a str {
        let mut words = self
            .command
            .split_whitespace()
            .skip_while(|word| *word == "sudo" || word.contains('='));
        words.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
    }

    pub fn is_known(&self) -> bool {
        KNOWN.contains(&self.program())
    }

    /// The zone in `export TZ=Europe/Berlin` or `TZ=Europe/Berlin scontrol ...`.
    pub fn zone(&self) -> Option<&'a str> {
        let setting = self.command.split_whitespace().find_map(|word| word.strip_prefix("TZ="));
        setting.map(|zone| zone.trim_matches(['"', '\'', ';']))
    }

    /// Whether `sacctmgr` is asked for only some rows. Anything after `show ENTITY` but the cluster
    /// and the layout narrows the list, and so does a pipe.
    pub fn picks_rows(&self) -> bool {
        let words = self.command.split_whitespace().skip_while(|word| !word.ends_with("sacctmgr"));
        let conditions = words
            .filter(|word| !word.starts_with('-'))
            .skip(3)
            .take_while(|word| !word.starts_with('>'));
        let keeps_all = |word: &str| {
            ["format=", "start=", "cluster", "where", "tree", "withassoc"]
                .iter()
                .any(|start| word.starts_with(start))
        };
        conditions.into_iter().any(|word| !keeps_all(&word.to_lowercase()))
    }

    /// The words that may name the machine on which the command ran, the likeliest first.
    pub fn hosts(&self) -> Vec<String> {
        let shell =
            self.shell.split_once('@').and_then(|(_, host)| host.split([' ', ':', ']']).next());
        let arguments = self.command.split([' ', '@', '=']).filter(|word| !word.is_empty());
        arguments.chain(shell).map(str::to_owned).collect()
    }
}

/// Where the next command begins, in a transcript whose lines were joined.
pub(super) fn next_in_paragraph(text: &str) -> Option<usize> {
    let signs = text
        .match_indices('$')
        .map(|(at, _)| at)
        .filter(|&at| at > 0 && text[..at].ends_with([' ', '\t']));
    signs.into_iter().find(|&at| {
        ["scontrol ", "cat /", "date -I", "export "]
            .iter()
            .any(|start| text[at + 1..].trim_start().starts_with(start))
    })
}

/// The command, and whatever of its output was joined to it.
pub(super) fn split_output(command: &str) -> (&str, &str) {
    let mut words = command
        .split_whitespace()
        .skip_while(|word| *word == "export" || word.contains('='))
        .skip(1);
    let begins_output = |word: &&str| {
        let is_time = word.len() > 18 && word.starts_with("20") && word.contains('T');
        let first_keys = [
            "NodeName=",
            "PartitionName=",
            "ReservationName=",
            "JobId=",
            "Name=",
            "AutoDetect=",
            "SwitchName=",
            "BlockName=",
        ];
        is_time
            || matches!(*word, "Configuration" | "No")
            || first_keys.iter().any(|key| word.starts_with(key))
    };
    // `scontrol update NodeName=...` is all command.
    let prints = command.contains(" show ") || !command.contains("scontrol");
    let output = words.find(begins_output).filter(|_| prints && !command.contains("grep "));
    command.split_at(output.map_or(command.len(), |word| offset_in(command, word)))
}
