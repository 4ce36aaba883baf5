//! How much memory a type of GPU has. Slurm does not know, so it follows from the type's name (rule
//! `gpu-memory`).

use std::sync::LazyLock;

use itertools::Itertools;

use super::context::Context;
use crate::cluster::Megabytes;
use crate::request::GpuChoice;
use crate::wording::listed;

/// The words of each model's name, with its sizes from the smallest.
static MODELS: LazyLock<Vec<(Vec<String>, Vec<Megabytes>)>> = LazyLock::new(|| {
    let table = include_str!("../../../models/gpu-memory.csv");
    let mut reader = csv::ReaderBuilder::new().comment(Some(b'#')).from_reader(table.as_bytes());
    let row = |row: csv::StringRecord| {
        let sizes = row[1].split(' ').filter_map(|size| size.parse().ok()).map(gigabytes);
        (words(&row[0]), sizes.collect())
    };
    reader.records().flatten().map(row).collect()
});

const ADVICE: &str = "Give the sizes at the top of the request file, as in";

fn gigabytes(count: usize) -> Megabytes {
    Megabytes(Megabytes::GIGABYTE).times(count)
}

fn words(name: &str) -> Vec<String> {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The sizes that the name could stand for, from the smallest. There are none if it is unknown.
fn sizes(name: &str) -> Vec<Megabytes> {
    let words = words(name);
    // Any run of words can be the model, so that `rtx_3090` and `rtx3090` are the same.
    let has_model = |model: &[String]| {
        (1..=model.len()).any(|run| words.windows(run).any(|own| own.concat() == model.concat()))
    };
    let known = MODELS.iter().filter(|(model, _)| has_model(model));
    let known = known.max_by_key(|(model, _)| model.concat().len()).map(|(_, sizes)| sizes);
    // A MIG profile such as `a100_80gb_3g.40gb` has its own size last.
    let stated = words.iter().rev().find_map(|word| {
        let number = word.strip_suffix("gb").or(word.strip_suffix('g')).unwrap_or(word);
        let size = gigabytes(number.parse().ok().filter(|&count| count < 10_000)?);
        let is_size = word.ends_with("gb") || known.is_some_and(|sizes| sizes.contains(&size));
        is_size.then_some(size)
    });
    // Grace Hopper systems are named for the memory of their processor.
    let is_credible = |size: &Megabytes| known.is_none_or(|sizes| Some(size) <= sizes.last());
    stated.filter(is_credible).map_or(known.cloned().unwrap_or_default(), |size| vec![size])
}

/// The types that surely have this much.
pub(super) fn choice(least: Megabytes, context: &Context<'_>) -> Result<GpuChoice, String> {
    let mut choice = GpuChoice { memory: Some(least), ..GpuChoice::default() };
    let mut unknown = Vec::new();
    let present = &context.cluster.nodes.hardware_index().by_gpu_type;
    for kind in present.keys().chain(context.allowances.gpu_types).unique() {
        let name = kind.to_string();
        let mut stated = context.allowances.gpu_memory.iter();
        let stated = stated.find(|(own, _)| own.eq_ignore_ascii_case(&name));
        let sizes = stated.map_or_else(|| sizes(&name), |&(_, size)| vec![size]);
        let (Some(&smallest), Some(&largest)) = (sizes.first(), sizes.last()) else {
            unknown.push(kind);
            continue;
        };
        choice.types.extend((smallest >= least).then(|| kind.clone()));
        if smallest < largest && largest >= least && present.contains_key(kind) {
            let verdict = if smallest >= least { "which is enough" } else { "which is too little" };
            choice.assumptions.push(format!(
                "{kind} is sold with {}, and counts as the smaller, {verdict}. {ADVICE} \
                 `gpu_memory: {{{kind}: {largest}}}`.",
                sizes.iter().join(" or ")
            ));
        }
    }
    let Some(example) = unknown.first().copied() else { return Ok(choice) };
    let doubt = format!(
        "the memory of {} is not known. {ADVICE} `gpu_memory: {{{example}: {least}}}`",
        listed(&unknown)
    );
    if choice.types.is_empty() {
        return Err(format!("no type of GPU surely has {least}, and {doubt}"));
    }
    choice.assumptions.push(format!("{doubt}, or it is not used."));
    Ok(choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_sizes() {
        for (name, expected) in [
            ("a100", "40G 80G"),
            ("NVIDIA_A100-SXM4-80GB", "80G"),
            ("a100_80", "80G"),
            ("a100-40g", "40G"),
            ("a10", "24G"),
            ("l40s", "48G"),
            ("tesla_v100-pcie-32gb", "32G"),
            ("nvidia_h100_nvl", "94G"),
            ("rtx2080ti", "11G"),
            ("nvidia_rtx_6000_ada_generation", "48G"),
            ("1g.10gb", "10G"),
            ("nvidia_a100_80gb_pcie_3g.40gb", "40G"),
            ("nvidia_gh200_480gb", "96G 144G"),
            ("volta", ""),
        ] {
            assert_eq!(sizes(name).iter().join(" "), expected, "{name}");
        }
    }
}
