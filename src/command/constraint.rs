//! A feature expression, such as `h200&(ib|roce)`.

use std::fmt;

/// This is deeper than Slurm allows, and keeps hostile text from overflowing the stack.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Constraint {
    text: String,
    terms: Vec<Term>,
}

/// Slurm knows no precedence: each term is joined to all that stands before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Term {
    is_alternative: bool,
    operand: Operand,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Operand {
    Feature(String),
    Group(Vec<Term>),
}

impl Constraint {
    pub fn parse(text: &str) -> Option<Self> {
        let (terms, rest) = terms(text, 0)?;
        rest.is_empty().then(|| Self { text: text.to_owned(), terms })
    }

    /// `[a*2&b*1]` asks for so many nodes of each kind, instead of something of every node.
    pub fn counts_nodes(&self) -> bool {
        self.text.contains('*')
    }

    /// `[a|b]` asks for the same alternative on every node.
    pub fn must_match(&self) -> bool {
        self.text.contains('[') && self.text.contains('|')
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let words =
            self.text.split(is_operator).map(|word| word.split('*').next().unwrap_or_default());
        words.filter(|name| !name.is_empty())
    }

    pub fn is_met_by(&self, features: &[String]) -> bool {
        holds(&self.terms, features)
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn is_operator(character: char) -> bool {
    "&,|()[]".contains(character)
}

fn terms(mut text: &str, depth: usize) -> Option<(Vec<Term>, &str)> {
    let mut found = Vec::new();
    let mut is_alternative = false;
    loop {
        let (operand, rest) = match text.strip_prefix(['(', '[']).filter(|_| depth < MAX_DEPTH) {
            Some(inside) => {
                let (group, rest) = terms(inside, depth + 1)?;
                let rest = rest.strip_prefix(if text.starts_with('(') { ')' } else { ']' })?;
                (
                    Operand::Group(group),
                    rest.trim_start_matches(|character: char| {
                        character == '*' || character.is_ascii_digit()
                    }),
                )
            }
            None => {
                let (word, rest) = text.split_at(text.find(is_operator).unwrap_or(text.len()));
                (
                    Operand::Feature(
                        word.split('*').next().filter(|name| !name.is_empty())?.to_owned(),
                    ),
                    rest,
                )
            }
        };
        found.push(Term { is_alternative, operand });
        let Some(next) = rest.strip_prefix(['&', ',', '|']) else { return Some((found, rest)) };
        is_alternative = rest.starts_with('|');
        text = next;
    }
}

fn holds(terms: &[Term], features: &[String]) -> bool {
    terms.iter().fold(true, |so_far, term| {
        let met = match &term.operand {
            Operand::Feature(name) => features.contains(name),
            Operand::Group(group) => holds(group, features),
        };
        if term.is_alternative { so_far || met } else { so_far && met }
    })
}

#[cfg(test)]
mod tests {
    use super::Constraint;

    #[test]
    fn terms_are_joined_from_left_to_right() {
        let met =
            |text: &str| Constraint::parse(text).unwrap().is_met_by(&["a".into(), "b".into()]);
        for text in ["a&b", "a,b", "x|a", "[x|b]", "a|(b&x)"] {
            assert!(met(text), "{text}");
        }
        for text in ["a&x", "a|b&x"] {
            assert!(!met(text), "{text}");
        }
    }

    #[test]
    fn a_broken_expression_is_no_constraint() {
        for text in ["", "a&", "(a", "a)", "[a|b)", "a||b", &"(".repeat(100_000)] {
            assert_eq!(Constraint::parse(text), None);
        }
    }
}
