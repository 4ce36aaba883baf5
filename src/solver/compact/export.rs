//! The compact model as an LP or MPS file, so that another solver can check a result.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use good_lp::{Expression, IntoAffineExpression, Variable};
use itertools::Itertools;

use super::program::Program;
use super::{Model, candidates};
use crate::request::Problem;
use crate::solver::{CoreSockets, Goal, SolveMode};

/// Readers of LP files stop at 255 characters.
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModelFormat {
    Lp,
    /// The free form, since the fixed one allows names of only eight characters.
    Mps,
}

/// Positions among the variables with their factors, in order.
type Terms = Vec<(usize, f64)>;

struct Row {
    name: String,
    terms: Terms,
    is_equality: bool,
    limit: f64,
}

/// Every variable is an integer from 0 up to its bound.
struct ModelText {
    notes: Vec<String>,
    variables: Vec<(String, f64)>,
    objective: Terms,
    rows: Vec<Row>,
}

pub(crate) fn export(problem: &Problem<'_>, format: ModelFormat) -> String {
    let cluster = problem.cluster;
    // Nodes that take no request stay if they can have stranded GPUs, so that the total is the
    // plan's.
    let can_strand =
        |node| !problem.is_untouched(node) || !cluster.nodes[node].specialised_cores.is_empty();
    let node_candidates = cluster.nodes.ids().map(|node| (node, candidates::on(problem, node)));
    let node_candidates =
        node_candidates.filter(|(node, here)| !here.is_empty() || can_strand(*node)).collect_vec();
    let mut model = Model::new(problem, Program::named(), &node_candidates, CoreSockets::AnySocket);
    let mut objective = Expression::default();
    let mut weight = 1.0;
    let mut totals = Vec::new();
    for goal in SolveMode::Bound.goals(problem).into_iter().rev() {
        let (name, most) = match goal {
            Goal::LeftOut(level) => {
                let count =
                    problem.demands.iter().filter(|demand| demand.optional == Some(level)).count();
                (
                    format!("total_left_out.priority_{}", level.to_string().replace('-', "minus_")),
                    count,
                )
            }
            Goal::StrandedGpus => (
                "total_stranded_gpus".into(),
                cluster.nodes.iter().map(|node| node.gpus.len()).sum(),
            ),
            Goal::Nodes | Goal::Split | Goal::Rank => ("total_nodes".into(), node_candidates.len()),
        };
        let cost = model.cost(goal);
        let total = model.program.integer(most, || name.clone());
        model.program.topic(|| format!("count_{name}"));
        model.program.equal(cost, total);
        objective += weight * total;
        weight *= (most + 1) as f64;
        totals.insert(0, name);
    }
    let notes = vec![
        "The reference model of scarve. It is infeasible exactly when the plan is.".to_owned(),
        format!("Its weights minimise these in order: {}.", totals.join(", ")),
        "place.REQUEST.NODE is 1 if the request is on the node.".to_owned(),
    ];
    let text = ModelText::of(model.program, &objective, notes);
    if format == ModelFormat::Lp { text.lp() } else { text.mps() }
}

/// Requests and nodes can be called anything, so all but letters, digits and dots becomes `_`, and
/// a number then tells equal names apart.
fn legal(names: Vec<String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut repeats = HashMap::<String, usize>::new();
    let unique = |name: String| {
        let safe = |character: char| {
            if character.is_ascii_alphanumeric() || character == '.' { character } else { '_' }
        };
        let stem: String = name.chars().map(safe).take(LONGEST_NAME).collect();
        let mut name = stem.clone();
        let count = repeats.entry(stem.clone()).or_insert(1);
        while !taken.insert(name.clone()) {
            *count += 1;
            name = format!("{stem}.{count}");
        }
        name
    };
    names.into_iter().map(unique).collect()
}

impl ModelText {
    fn of(mut program: Program, objective: &Expression, notes: Vec<String>) -> Self {
        // Neither format has a row or an objective without variables, so those name this one.
        let zero = program.integer(0, || "zero".into());
        let names = program.names.take().unwrap_or_default();
        let positions: HashMap<Variable, usize> = program
            .variables
            .iter_variables_with_def()
            .map(|(variable, _)| variable)
            .zip(0..)
            .collect();
        let terms = |expression: &Expression| {
            let terms = expression.linear_coefficients().filter(|(_, factor)| *factor != 0.0);
            let terms = terms
                .map(|(variable, factor)| (positions[&variable], factor))
                .sorted_by_key(|term| term.0);
            Some(terms.collect_vec())
                .filter(|terms| !terms.is_empty())
                .unwrap_or(vec![(positions[&zero], 1.0)])
        };
        let rows = legal(names.rows).into_iter().zip(&program.rows).map(|(name, row)| Row {
            name,
            terms: terms(row.expression()),
            is_equality: row.is_equality(),
            limit: 0.0 - row.expression().constant(),
        });
        let bounds =
            program.variables.iter_variables_with_def().map(|(_, definition)| definition.get_max());
        Self {
            notes,
            variables: legal(names.variables).into_iter().zip(bounds).collect(),
            objective: terms(objective),
            rows: rows.collect(),
        }
    }

    fn lp(&self) -> String {
        let sum = |terms: &Terms| {
            let words = terms
                .iter()
                .map(|&(variable, factor)| format!("{factor:+} {}", self.variables[variable].0));
            words.collect_vec().chunks(2).map(|line| line.join(" ")).join("\n   ")
        };
        let mut text = self.notes.iter().map(|note| format!("\\ {note}\n")).join("");
        let _ = write!(text, "Minimize\n objective: {}\nSubject To\n", sum(&self.objective));
        for Row { name, terms, is_equality, limit } in &self.rows {
            let _ = writeln!(
                text,
                " {name}: {} {} {limit}",
                sum(terms),
                if *is_equality { "=" } else { "<=" }
            );
        }
        text += "Bounds\n";
        text.extend(self.variables.iter().map(|(name, most)| format!(" 0 <= {name} <= {most}\n")));
        text += "General\n";
        text.extend(self.variables.iter().map(|(name, _)| format!(" {name}\n")));
        text + "End\n"
    }

    fn mps(&self) -> String {
        let mut columns = vec![Vec::new(); self.variables.len()];
        let named_terms = self.rows.iter().map(|row| (row.name.as_str(), &row.terms));
        for (row, terms) in [("objective", &self.objective)].into_iter().chain(named_terms) {
            terms.iter().for_each(|&(variable, factor)| columns[variable].push((row, factor)));
        }
        let mut text = self.notes.iter().map(|note| format!("* {note}\n")).join("")
            + "NAME scarve\nROWS\n N objective\n";
        text.extend(
            self.rows
                .iter()
                .map(|row| format!(" {} {}\n", if row.is_equality { 'E' } else { 'L' }, row.name)),
        );
        text += "COLUMNS\n MARKER 'MARKER' 'INTORG'\n";
        for ((name, _), entries) in self.variables.iter().zip(columns) {
            // A variable exists only if it has an entry.
            let entries = if entries.is_empty() { vec![("objective", 0.0)] } else { entries };
            text.extend(
                entries.into_iter().map(|(row, factor)| format!(" {name} {row} {factor}\n")),
            );
        }
        text += " MARKER 'MARKER' 'INTEND'\nRHS\n";
        text.extend(
            self.rows
                .iter()
                .filter(|row| row.limit != 0.0)
                .map(|row| format!(" RHS {} {}\n", row.name, row.limit)),
        );
        text += "BOUNDS\n";
        text.extend(self.variables.iter().map(|(name, most)| format!(" UP BOUND {name} {most}\n")));
        text + "ENDATA\n"
    }
}
