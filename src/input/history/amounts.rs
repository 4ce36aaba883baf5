//! The amounts in a cell: TRES, the GRES of old releases, counts and memory.

use crate::cluster::Megabytes;
use crate::cluster::history::{Names, Tres};
use crate::input::values;

/// Unless it is given `--noconvert`, `sacct` prints 2048 as `2K`.
pub(super) fn count(text: &str) -> Result<u32, String> {
    if let Ok(count) = text.parse() {
        return Ok(count);
    }
    let (number, unit) = text.strip_suffix('K').map_or((text, 1.0), |number| (number, 1024.0));
    let count = number.parse::<f64>().ok().filter(|number| unit > 1.0 || number.fract() == 0.0);
    let count = count.map(|number| (number * unit).round());
    let count = count.filter(|count| (0.0..=f64::from(u32::MAX)).contains(count));
    count.map(|count| count as u32).ok_or_else(|| format!("`{text}` is not a whole number"))
}

/// `cpu=8,gres/gpu:h200=2,gres/gpu=2,mem=64G,node=1`, in which the two GPUs are listed twice.
pub(super) fn tres(text: &str, names: &mut Names) -> Result<Tres, String> {
    let mut tres = Tres::default();
    let mut untyped = None;
    let mut types = Vec::new();
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (key, value) =
            entry.split_once('=').ok_or_else(|| format!("`{entry}` is not such as cpu=8"))?;
        match key.to_ascii_lowercase().as_str() {
            "cpu" => tres.cpus = count(value)?,
            "node" => tres.nodes = count(value)?,
            "mem" => tres.memory = memory(value)?,
            "gres/gpu" => untyped = Some(count(value)?),
            lower if lower.starts_with("gres/gpu:") => {
                tres.gpus = tres.gpus.saturating_add(count(value)?);
                types.push(&key["gres/gpu:".len()..]);
            }
            _ => {}
        }
    }
    tres.gpus = tres.gpus.max(untyped.unwrap_or(0));
    if let [only] = types[..] {
        tres.gpu_type = names.add(only);
    }
    Ok(tres)
}

/// `gpu:2` or `gpu:v100:2`, among other resources. Only the GPUs are filled in.
pub(super) fn gres(text: &str, names: &mut Names) -> Result<Tres, String> {
    let mut tres = Tres::default();
    for entry in text.split(',') {
        let entry = entry.split('(').next().unwrap_or_default();
        let mut parts = entry.split([':', '=']).skip_while(|part| *part != "gpu");
        if parts.next().is_none() {
            continue;
        }
        let (kind, gpus) = match (parts.next(), parts.next()) {
            (Some(kind), Some(gpus)) => (kind, count(gpus)?),
            (Some(only), None) => count(only).map_or((only, 1), |gpus| ("", gpus)),
            (None, _) => ("", 1),
        };
        tres.gpus = tres.gpus.saturating_add(gpus);
        tres.gpu_type = names.add(kind);
    }
    Ok(tres)
}

fn memory(text: &str) -> Result<Megabytes, String> {
    match text.strip_suffix('P') {
        Some(number) => values::memory(&format!("{number}T")).map(|size| size.times(1024)),
        None => values::memory(text),
    }
}

/// `ReqMem`, which before Slurm 21.08 ends in `n` for each node or `c` for each CPU.
pub(super) fn requested_memory(text: &str, tres: &Tres) -> Result<Megabytes, String> {
    let times = match text.chars().last() {
        Some('n') => tres.nodes,
        Some('c') => tres.cpus,
        _ => 1,
    };
    Ok(memory(text.trim_end_matches(['n', 'c', '?']))?.times(times as usize))
}
