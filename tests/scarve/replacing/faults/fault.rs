//! The ways in which a script is broken.

use crate::real_slurm::lab::Lab;
use crate::support::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Fails,
    FailsAfterEffect,
    Interrupted,
    Killed,
    PipeClosed,
    /// The command takes effect, and neither it nor any later one gets an answer.
    ControllerLost,
    MemoryHog,
    Drain,
    EditByHand,
}

pub const AT_A_STEP: [Fault; 6] = [
    Fault::Fails,
    Fault::FailsAfterEffect,
    Fault::Interrupted,
    Fault::Killed,
    Fault::PipeClosed,
    Fault::ControllerLost,
];

/// These happen between the plan and its script.
pub const BEFOREHAND: [Fault; 3] = [Fault::MemoryHog, Fault::Drain, Fault::EditByHand];

/// Shell text that changes the cluster behind the plan's back, and text that ends that change.
pub struct Disturbance {
    pub begin: String,
    pub end: String,
}

const HOG_MEMORY: &str = r#"
record=$(scontrol -o show node "$node")
free=$(echo "$record" | sed 's/.* RealMemory=\([0-9]*\) AllocMem=\([0-9]*\).*/\1-\2/')
hog=$(sbatch --parsable --uid=bob -J hog -w "$node" -c 1 --mem=$(($free)) --wrap 'sleep 9999')
# It has to pass any job that is waiting for the node.
scontrol update JobId="$hog" Priority=4294967000 || true
for _ in $(seq 200); do squeue -h -n hog -t running | grep -q . && exit; sleep 0.2; done
exit 1
"#;

const RESUME: &str = r#"
scontrol update NodeName="$node" State=RESUME
while scontrol show node "$node" | grep -q NOT_RESPONDING; do sleep 0.2; done
"#;

/// Runs `apply.sh` with its output in a pipe, whose reader can be killed.
const RUN_THROUGH_A_PIPE: &str = r#"
rm -f lost pipe
echo 0 >count
mkfifo pipe
cat pipe >said &
echo $! >reader
env --default-signal sh apply.sh >pipe 2>&1
status=$?
wait
cat said
exit $status
"#;

/// Stands in for `scontrol` in the script, and calls `fault` at changing command `$fault_step`.
const COUNTING_SCONTROL: &str = r#"
scontrol() {
  [ ! -e lost ] || return 1
  case $1 in create | update | delete)
    read -r count <count
    echo $((count + 1)) >count
    if [ "$count" = "$fault_step" ]; then
      fault "$@"
      return
    fi
  esac
  command scontrol "$@"
}
"#;

impl Fault {
    pub fn disturbance(self, node: &str, gw_exists: bool) -> Option<Disturbance> {
        let (begin, end) = match self {
            Self::MemoryHog => (
                HOG_MEMORY,
                "scancel -n hog; while squeue -h -n hog | grep -q .; do sleep 0.1; done",
            ),
            Self::Drain => ("scontrol update NodeName=$node State=DRAIN Reason=test", RESUME),
            Self::EditByHand if gw_exists => {
                ("scontrol update ReservationName=gw Users+=carol Flags=IGNORE_JOBS", "")
            }
            Self::EditByHand => (
                "scontrol create res=by-hand users=bob nodes=$node start=now duration=60 corecnt=2",
                "scontrol delete res=by-hand",
            ),
            _ => return None,
        };
        let on_node = |text: &str| format!("node={node}\n{text}");
        Some(Disturbance { begin: on_node(begin), end: on_node(end) })
    }

    /// Runs the script, with this fault at its changing command of number `step`, from 0.
    pub fn run(self, lab: &Lab, script: &str, step: usize) -> Run {
        let action = match self {
            Self::Fails => "return 1",
            Self::FailsAfterEffect => r#"command scontrol "$@"; return 1"#,
            Self::Interrupted => r#"command scontrol "$@"; kill -INT $$"#,
            Self::Killed => r#"command scontrol "$@"; kill -KILL $$"#,
            Self::PipeClosed => r#"kill -KILL "$(cat reader)"; sleep 0.05; command scontrol "$@""#,
            Self::ControllerLost => r#"command scontrol "$@"; : >lost; return 1"#,
            Self::MemoryHog | Self::Drain | Self::EditByHand => r#"command scontrol "$@""#,
        };
        let broken =
            format!("fault_step={step}\nfault() {{ {action}; }}{COUNTING_SCONTROL}{script}");
        lab.shell(&format!(
            "cat >apply.sh <<'END_OF_SCRIPT'\n{broken}END_OF_SCRIPT{RUN_THROUGH_A_PIPE}"
        ))
    }
}
