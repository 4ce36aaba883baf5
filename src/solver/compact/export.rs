//! The compact model as an LP or MPS file, so that another solver can check a result.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use good_lp::{Expression, IntoAffineExpression, Variable};
use itertools::Itertools;

use super::candidates::{self, NodeCandidates};
use super::model::Model;
use super::program::{Program, number};
use crate::request::{Demand, Problem};
use crate::solver::waves::{self, Rolling, Waste};
use crate::solver::{CoreSockets, Goal, SolveMode};

/// CBC takes no name of more than 100 characters, and a number may have to be added.
const LONGEST_NAME: usize = 90;
/// CBC reads no line of an MPS file that is very long, even if it is a comment.
const LONGEST_NOTE: usize = 76;
/// Solvers count a variable as whole within about a millionth, so a larger weight on one priority
/// could outweigh a request of another.
const MAX_PRIORITY_WEIGHT: f64 = 1e5;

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

/// A file holds one objective, so each goal gets a weight above all that the later ones can reach.
/// `left_out` are the requests that the plan leaves out, if there is a plan.
/// Each rolling `maintenance` comes with its name, and with the waste of its plan.
pub(crate) fn export(
    problem: &Problem<'_>,
    left_out: Option<&[String]>,
    maintenance: &[(&str, Rolling, Waste)],
    format: ModelFormat,
) -> String {
    let nodes = nodes_to_export(problem);
    let mut model = Model::new(problem, Program::named(), &nodes, CoreSockets::AnySocket);
    let mut objective = Expression::default();
    let mut weight = 1.0;
    let mut names = Vec::new();
    let mut unweighted = Vec::new();
    for goal in SolveMode::Bound.goals(problem).into_iter().rev() {
        let mut name = format!("total_{}", goal.key());
        if let Goal::LeftOut(priority) = goal {
            name += &format!(".priority_{}", priority.to_string().replace('-', "minus_"));
        }
        let most = upper_bound(problem, &nodes, goal);
        let sum = model.total(goal);
        let total = model.program.integer(most, || name.clone());
        model.program.topic(|| format!("count_{name}"));
        model.program.equal(sum, total);
        if let Goal::LeftOut(priority) = goal
            && weight > MAX_PRIORITY_WEIGHT
        {
            let is_out = |demand: &&Demand<'_>| {
                demand.optional == Some(priority)
                    && left_out.is_some_and(|out| out.contains(&demand.request.name))
            };
            let reached = problem.demands.iter().filter(is_out).count();
            unweighted.insert(0, Unweighted { name, total, most, reached });
            continue;
        }
        objective += weight * total;
        weight *= (most + 1) as f64;
        names.insert(0, name);
    }
    let mut notes = vec![
        "The reference model of scarve. It is infeasible exactly when the plan is.".to_owned(),
        format!("Its weights minimise these in order: {}.", names.join(", ")),
        "place.REQUEST.NODE is 1 if the request is on the node.".to_owned(),
    ];
    let first = unweighted.iter().map(|goal| &goal.name).join(", ");
    if left_out.is_some() && !unweighted.is_empty() {
        objective -= weight * no_worse_than_plan(&mut model.program, &unweighted);
        notes.push(format!(
            "These come before them, and would need weights too large to solve with: {first}. So \
             they may be no worse than in the plan, in that order, and the optimum is negative \
             exactly if they can be better."
        ));
    } else if !unweighted.is_empty() {
        objective += weight * unweighted.iter().map(|goal| goal.total).sum::<Expression>();
        notes.push(format!(
            "These come before them, but count alike, since there is no plan to compare with: \
             {first}."
        ));
    }
    let mut program = model.program;
    for (name, rolling, planned) in maintenance {
        let times = rolling.possible_starts();
        let waves = waves::Model::added_to(program, name, rolling, &times);
        let [clashes, carve_outs_down, gpu_seconds, node_seconds] = waves.goals;
        program = waves.program;
        program.topic(|| format!("owners_down.{name}"));
        program.at_most(clashes, number(planned.clashes));
        program.at_most(carve_outs_down, number(planned.carve_outs_down));
        let has_gpus = rolling.nodes.iter().any(|node| node.gpus > 0);
        let (idle, what) = if has_gpus { (gpu_seconds, "gpu") } else { (node_seconds, "node") };
        let total_name = format!("idle_{what}_seconds.{name}");
        let total = program.integer(i32::MAX as usize, || total_name.clone());
        program.topic(|| format!("count_{total_name}"));
        program.equal(idle, total);
        objective += total;
        notes.push(format!(
            "The maintenance {name} shares no variable with the rest, and adds {total_name}."
        ));
    }
    let notes = notes
        .iter()
        .flat_map(|note| textwrap::wrap(note, LONGEST_NOTE))
        .map(String::from)
        .collect();
    let text = ModelText::of(program, &objective, notes);
    if format == ModelFormat::Lp { text.lp() } else { text.mps() }
}

/// A priority that is too high to have a weight.
struct Unweighted {
    name: String,
    total: Variable,
    most: usize,
    /// In the plan.
    reached: usize,
}

/// Each goal has a binary `b`, which is 1 if it or an earlier goal is better than in the plan. With
/// `a` for that of the goal before: `a <= b` and `total + b - (most + 1) * a <= reached`. Returns
/// the last `b`.
fn no_worse_than_plan(program: &mut Program, goals: &[Unweighted]) -> Expression {
    let mut earlier = Expression::default();
    for Unweighted { name, total, most, reached } in goals {
        let better = program.binary(|| name.replace("total_", "better_"));
        program.topic(|| format!("keep_{name}"));
        program.at_most(*total + better - number(most + 1) * earlier.clone(), number(*reached));
        program.at_most(earlier, better);
        earlier = better.into();
    }
    earlier
}

/// A node that takes no request stays if it can cost something already, so that the totals are the
/// plan's.
fn nodes_to_export(problem: &Problem<'_>) -> Vec<NodeCandidates> {
    let nodes = &problem.cluster.nodes;
    let may_cost = |node| !problem.is_untouched(node) || !nodes[node].specialised_cores.is_empty();
    let all = nodes.ids().map(|node| (node, candidates::on(problem, node)));
    all.filter(|(node, here)| !here.is_empty() || may_cost(*node)).collect()
}

/// No placement has a higher total for the goal.
fn upper_bound(problem: &Problem<'_>, nodes: &[NodeCandidates], goal: Goal) -> usize {
    match goal {
        Goal::LeftOut(priority) => {
            problem.demands.iter().filter(|demand| demand.optional == Some(priority)).count()
        }
        Goal::Objective(objective) if objective.depends_on_leftover() => {
            problem.cluster.nodes.iter().map(|node| node.gpus.len() * objective.parts()).sum()
        }
        Goal::Objective(objective) => {
            let cost = |node| objective.opening_cost(&problem.node_before(node));
            nodes.iter().map(|(node, _)| cost(*node).max(1)).sum()
        }
        _ => unreachable!("tie-breaks are not exported"),
    }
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
        let mut stem: String = name.chars().map(safe).collect();
        // The start says what it is, and the end has the node.
        if stem.len() > LONGEST_NAME {
            stem.replace_range(LONGEST_NAME / 2..stem.len() - LONGEST_NAME / 2, "");
        }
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
