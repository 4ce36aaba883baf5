//! A job's GPUs, other generic resources and licences.

use super::reader::Reader;
use crate::cluster::{GpuCount, GpuType, Gres, Rule, licenses};
use crate::command::{JobLine, Per, submission_failed};
use crate::input::values;

impl Reader<'_> {
    /// Returns whether the job now holds all that the list says.
    pub(super) fn gres(&mut self, job: &mut JobLine, list: &str, program: &str) -> bool {
        if list.contains('=') {
            let message = format!("--gres takes colons, as in gpu:h200:4, and not `{list}`");
            self.reject(invalid_gres(program), Rule::InvalidCommand, message);
        }
        let is_modelled = list.eq_ignore_ascii_case("none") || set_gres(job, list);
        job.unmodelled.extend((!is_modelled).then(|| format!("--gres={list}")));
        is_modelled
    }

    /// The program checks that the job's generic resources exist and go together.
    pub(super) fn check_gres(&mut self, job: &JobLine, program: &str) {
        let types = self.cluster.settings.gres_types.as_ref();
        let is_unknown =
            |gres: &&Gres| types.is_some_and(|types| !types.contains(&gres.name.to_lowercase()));
        let shared = job.gres.iter().find(|gres| gres.shares_gpus());
        let is_per_gpu = (job.cpus_per_gpu.is_some()
            && self.cluster.release.refuses_contradictory_job_options())
            || matches!(job.memory, Some((Per::Gpu, _)));
        let has_size = job.tasks.or(job.tasks_per_node).is_some() || job.nodes.is_some();
        let least_nodes = job.nodes.map_or(1, |(least, _)| least);
        let fault = match (&job.gpus, job.gres.iter().find(is_unknown), shared) {
            (_, Some(gres), _) => format!("`{}` is not in GresTypes", gres.name),
            (Some(_), _, Some(gres)) => {
                format!("a job cannot have both whole GPUs and {}", gres.name)
            }
            _ if !job.unmodelled.is_empty() => return,
            (None, ..) if is_per_gpu => {
                "it asks for CPUs or memory for each GPU, and for no GPU".into()
            }
            (Some(_), ..)
                if self.understood && job.cpus_per_gpu.and(job.cpus_per_task).is_some() =>
            {
                "--cpus-per-task and --cpus-per-gpu exclude each other; keep one".into()
            }
            (Some((Per::Task, _)), ..) if !has_size => "--gpus-per-task needs --ntasks".into(),
            (Some((Per::Job, gpus)), ..) if gpus.count < least_nodes => {
                format!(
                    "--gpus is a total, and {} is too few for one on each of {least_nodes} nodes",
                    gpus.count
                )
            }
            _ => return,
        };
        self.reject(invalid_gres(program), Rule::InvalidCommand, fault);
    }

    /// Returns whether the job now holds all that the list says.
    pub(super) fn licenses(&mut self, job: &mut JobLine, list: &str, program: &str) -> bool {
        if list.contains('|') {
            job.unmodelled.push(format!("--licenses={list}"));
            return false;
        }
        match licenses(list) {
            Some(amounts) => job.licenses = amounts,
            None => self.reject(
                format!("{}Invalid license specification", submission_failed(program)),
                Rule::InvalidCommand,
                format!("`{list}` is not a list such as matlab:2,ansys"),
            ),
        }
        true
    }
}

fn invalid_gres(program: &str) -> String {
    format!("{program}: error: Invalid generic resource (gres) specification")
}

/// Sets what the job needs on each node. Returns false for several types of GPU, which are not
/// modelled.
pub(super) fn set_gres(job: &mut JobLine, list: &str) -> bool {
    let Some(all) = list.split(',').map(Gres::parse).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let (gpus, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|gres| gres.name == "gpu");
    job.gres = others.into_iter().filter(|gres| gres.count > 0).collect();
    match gpus.as_slice() {
        [] => true,
        [Gres { kind: None, count, .. }] => set_gpus(job, Per::Node, &count.to_string()),
        [Gres { kind: Some(kind), count, .. }] => {
            set_gpus(job, Per::Node, &format!("{kind}:{count}"))
        }
        _ => false,
    }
}

/// `4` or `h200:4`.
pub(super) fn gpus(text: &str) -> Option<GpuCount> {
    let (kind, count) = text
        .rsplit_once([':', '='])
        .map_or((None, text), |(kind, count)| (Some(kind.to_owned()), count));
    Some(GpuCount {
        kind: GpuType(kind),
        count: values::count(count).ok().filter(|_| !text.contains(','))?,
    })
}

/// What follows `gpu:` may be a type alone, or nothing, and then means one.
pub(super) fn with_count(amount: &str) -> String {
    match gpus(amount) {
        Some(_) => amount.to_owned(),
        None => format!("{amount}:1").trim_start_matches(':').to_owned(),
    }
}

/// Returns false for several types, or for counts of two kinds, which are not modelled.
pub(super) fn set_gpus(job: &mut JobLine, per: Per, amount: &str) -> bool {
    let Some(gpus) =
        gpus(amount).filter(|_| job.gpus.as_ref().is_none_or(|(other, _)| *other == per))
    else {
        return false;
    };
    job.gpus = Some((per, gpus)).filter(|(_, gpus)| gpus.count > 0);
    true
}
