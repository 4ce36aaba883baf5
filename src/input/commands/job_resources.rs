//! A job's GPUs, other generic resources and licences.

use super::reader::Reader;
use crate::cluster::{GpuCount, GpuType, Gres, Rule, licenses};
use crate::command::{JobLine, Per, submission_failed};
use crate::input::values;

impl Reader<'_> {
    /// Returns whether the job now holds all that the list says.
    pub(super) fn gres(&mut self, job: &mut JobLine, list: &str, program: &str) -> bool {
        if list.contains('=') {
            let error = format!("{program}: error: Invalid generic resource (gres) specification");
            let message = format!("--gres takes colons, as in gpu:h200:4, and not `{list}`");
            self.reject(error, Rule::InvalidCommand, message);
        }
        let is_modelled = list.eq_ignore_ascii_case("none") || set_gres(job, list);
        job.unmodelled.extend((!is_modelled).then(|| format!("--gres={list}")));
        is_modelled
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
