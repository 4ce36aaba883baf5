//! Sifting, which solves the master for thousands of classes as a series of small linear programs.
//! In each, a class only moves nodes from the pattern that it has to the next best. That needs a
//! bound and no row, so HiGHS sees only the rows that classes share, and one step of its dual
//! simplex moves any number of classes.

use std::ops::RangeInclusive;

use highs::{ColProblem, HighsModelStatus};
use itertools::Itertools;

use super::{LpMethod, Optimum};
use crate::deadline::Deadline;
use crate::solver::highs::{linear_program, solve_linear};
use crate::solver::limits::{MAX_SIFTING_PASSES, SIFTING_GAP};
use crate::solver::patterns::component::ClassId;
use crate::solver::patterns::rows::{Added, Column, Rows};

/// Less than this is rounding.
const NOTHING: f64 = 1e-7;

/// A pattern, or a class's nodes that stay empty. Its rows count from the first shared one.
struct Share {
    class: ClassId,
    column: Column,
    nodes: f64,
    least: f64,
    /// It has been on offer since the value last fell, and stays so, or the prices would go round
    /// in circles.
    offered: bool,
}

impl Share {
    fn surplus(&self) -> f64 {
        self.nodes - self.least
    }
}

pub(super) struct Sifting {
    /// Each class's empty nodes, and then the patterns.
    shares: Vec<Share>,
    /// Positions in `shares`.
    by_class: Vec<Vec<usize>>,
    shared: Vec<RangeInclusive<f64>>,
    penalties: Vec<Column>,
    alternatives: Vec<(Column, bool)>,
    /// The dual prices of the shared rows.
    duals: Vec<f64>,
}

/// The uses of one class among which nodes may move in a pass.
struct Choice {
    /// It takes whatever the others leave.
    base: usize,
    others: Vec<usize>,
    nodes: f64,
}

impl Sifting {
    pub fn new(rows: &Rows<'_>) -> Self {
        let classes = &rows.component.classes;
        let empty = |class: ClassId| {
            let nodes = classes[class].nodes.len() as f64;
            Share { class, column: Column::default(), nodes, least: 0.0, offered: false }
        };
        let shared = rows.bounds(false).skip(classes.len()).collect_vec();
        let on_shared = |column| on_shared(column, classes.len());
        Self {
            shares: (0..classes.len()).map(empty).collect(),
            by_class: (0..classes.len()).map(|class| vec![class]).collect(),
            penalties: rows.penalty_columns().into_iter().map(on_shared).collect(),
            alternatives: rows
                .alternative_columns()
                .into_iter()
                .map(|column| (on_shared(column), true))
                .collect(),
            duals: vec![0.0; shared.len()],
            shared,
        }
    }

    /// What a node earns in each use, and the most that it can earn in each class.
    fn profits(&self) -> (Vec<f64>, Vec<f64>) {
        let profit = |Share { column: (cost, entries), .. }: &Share| {
            entries.iter().map(|&(row, factor)| self.duals[row] * factor).sum::<f64>() - cost
        };
        let profits = self.shares.iter().map(profit).collect_vec();
        let class_duals = self
            .by_class
            .iter()
            .map(|own| own.iter().map(|&at| profits[at]).fold(0.0, f64::max))
            .collect();
        (profits, class_duals)
    }

    /// No solution is better than the last by more than this.
    fn promise(&self, profits: &[f64], class_duals: &[f64]) -> f64 {
        self.shares
            .iter()
            .zip(profits)
            .map(|(one, profit)| one.surplus() * (class_duals[one.class] - profit))
            .sum()
    }

    fn choices(&mut self, profits: &[f64]) -> Vec<Choice> {
        let shares = &mut self.shares;
        let choice = |own: &Vec<usize>| {
            let base = *own.iter().max_by(|&&one, &&other| {
                shares[one].surplus().total_cmp(&shares[other].surplus())
            })?;
            let nodes = Some(own.iter().map(|&at| shares[at].surplus()).sum::<f64>().round())
                .filter(|&all| all > 0.0)?;
            let idle = own.iter().filter(|&&at| shares[at].surplus() <= NOTHING);
            if let Some(&best) =
                idle.max_by(|&&one, &&other| profits[one].total_cmp(&profits[other]))
            {
                shares[best].offered = true;
            }
            let is_open =
                |&at: &usize| at != base && (shares[at].offered || shares[at].surplus() > NOTHING);
            Some(Choice { base, others: own.iter().copied().filter(is_open).collect(), nodes })
        };
        self.by_class.iter().filter_map(choice).collect()
    }

    /// Moves nodes as is best within the choices. The result lacks the patterns and the duals.
    fn pass(&mut self, choices: &[Choice], deadline: Deadline) -> Option<Optimum> {
        self.shares.iter_mut().for_each(|one| one.nodes = one.least);
        choices.iter().for_each(|choice| self.shares[choice.base].nodes += choice.nodes);
        let mut taken = vec![0.0; self.shared.len()];
        let mut value = 0.0;
        for Share { column: (cost, entries), nodes, .. } in
            self.shares.iter().filter(|one| one.nodes > 0.0)
        {
            entries.iter().for_each(|&(row, factor)| taken[row] += nodes * factor);
            value += nodes * cost;
        }
        let mut program = ColProblem::default();
        let left = self
            .shared
            .iter()
            .zip(&taken)
            .map(|(bounds, taken)| bounds.start() - taken..=bounds.end() - taken);
        let rows = Added::to(&mut program, left);
        for ((cost, entries), allowed) in &self.alternatives {
            program.add_column(*cost, 0.0..=f64::from(u8::from(*allowed)), rows.factors(entries));
        }
        for choice in choices {
            let own_row =
                (choice.others.len() > 1).then(|| (program.add_row(..=choice.nodes), 1.0));
            for &other in &choice.others {
                let (cost, entries) =
                    difference(&self.shares[other].column, &self.shares[choice.base].column);
                program.add_column(cost, 0.0..=choice.nodes, rows.factors(&entries).chain(own_row));
            }
        }
        self.penalties
            .iter()
            .for_each(|(cost, entries)| program.add_column(*cost, 0.0.., rows.factors(entries)));
        let size = program.num_cols() + program.num_rows();
        let solved = solve_linear(linear_program(program)?, deadline.left())
            .filter(|solved| solved.status() == HighsModelStatus::Optimal)?;
        let solution = solved.get_solution();
        let (alternatives, moves) = solution.columns().split_at(self.alternatives.len());
        let pairs = choices
            .iter()
            .flat_map(|choice| choice.others.iter().map(|&other| (choice.base, other)));
        for ((base, other), moved) in pairs.zip(moves) {
            self.shares[base].nodes -= moved;
            self.shares[other].nodes += moved;
        }
        self.duals = solution.dual_rows()[..self.shared.len()].to_vec();
        // The factors make this about the microseconds that the pass took.
        let work = 300
            + self.shares.len() / 20
            + 2 * size
            + solved.simplex_iteration_count() as usize * (5 + size / 100);
        let value = value + solved.objective_value();
        Some(Optimum {
            value,
            patterns: Vec::new(),
            alternatives: alternatives.to_vec(),
            duals: Vec::new(),
            work,
        })
    }
}

impl LpMethod for Sifting {
    fn add(&mut self, column: Column, nodes: usize) {
        let class = column.1[0].0;
        let nodes = nodes as f64;
        self.by_class[class].push(self.shares.len());
        self.shares[class].nodes -= nodes;
        self.shares.push(Share {
            class,
            column: on_shared(column, self.by_class.len()),
            nodes,
            least: 0.0,
            offered: false,
        });
    }

    fn take_at_least(&mut self, pattern: usize, nodes: usize) {
        let raised = self.by_class.len() + pattern;
        self.shares[raised].least = nodes as f64;
        for &other in
            self.by_class[self.shares[raised].class].iter().filter(|&&other| other != raised)
        {
            let moved = (-self.shares[raised].surplus()).min(self.shares[other].surplus()).max(0.0);
            self.shares[other].nodes -= moved;
            self.shares[raised].nodes += moved;
        }
    }

    fn allow(&mut self, alternatives: &[bool]) {
        self.alternatives
            .iter_mut()
            .zip(alternatives)
            .for_each(|((_, allowed), now)| *allowed = *now);
    }

    fn solve(&mut self, deadline: Deadline) -> Option<Optimum> {
        let (mut profits, mut class_duals) = self.profits();
        let mut enough = SIFTING_GAP * self.promise(&profits, &class_duals);
        let mut lowest = f64::INFINITY;
        let mut work = 0;
        self.shares.iter_mut().for_each(|one| one.offered = false);
        for pass in 1.. {
            let choices = self.choices(&profits);
            let optimum = self.pass(&choices, deadline)?;
            (profits, class_duals) = self.profits();
            let promise = self.promise(&profits, &class_duals);
            work += optimum.work;
            enough = enough.min(SIFTING_GAP * optimum.value.abs());
            if promise <= enough.max(100.0 * NOTHING) || pass == MAX_SIFTING_PASSES {
                let patterns =
                    self.shares[self.by_class.len()..].iter().map(|one| one.nodes).collect();
                let duals = class_duals
                    .iter()
                    .map(|class_dual| -class_dual)
                    .chain(self.duals.iter().copied())
                    .collect();
                return Some(Optimum { patterns, duals, work, ..optimum });
            }
            if lowest - optimum.value > SIFTING_GAP * promise {
                self.shares.iter_mut().for_each(|one| one.offered = false);
            }
            lowest = optimum.value;
        }
        None
    }
}

fn on_shared((cost, entries): Column, classes: usize) -> Column {
    (
        cost,
        entries
            .into_iter()
            .filter_map(|(row, factor)| Some((row.checked_sub(classes)?, factor)))
            .collect(),
    )
}

/// Both have their rows in order.
fn difference(to: &Column, from: &Column) -> Column {
    let entries =
        to.1.iter()
            .copied()
            .merge_by(from.1.iter().map(|&(row, factor)| (row, -factor)), |a, b| a.0 <= b.0);
    let summed =
        entries.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
    (to.0 - from.0, summed.filter(|(_, factor)| *factor != 0.0).collect())
}
