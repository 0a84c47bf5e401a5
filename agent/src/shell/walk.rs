//! Walks a script's commands, working out what becomes of each word.

use std::collections::HashSet;

use brush_parser::ast::{
    BinaryPredicate, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    ExtendedTestExpr, FunctionBody, Pipeline, RedirectList, SimpleCommand, SubshellCommand,
    UnaryPredicate,
};
use brush_parser::{Parser, ParserOptions, unquote_str};

use super::findings::{Findings, Place, Quoting, Use};
use super::programs::Word;
use super::rule::Rule;
use super::skeleton::{Skeleton, has_value};
use super::stored::Stored;

/// The parser backtracks, so its time grows exponentially with nested brackets or `case`s.
const MAX_DEPTH: usize = 8;
/// It also recurses without a limit, at most once for each byte. Untouched stack costs nothing.
const STACK_PER_BYTE: usize = 8 * 1024;
const NAME: Rule = Rule::Never("where a name belongs");

/// The place of each value of `script`, or why one of them cannot stay literal.
pub(super) fn find_places(script: &str, skeleton: &Skeleton<'_>) -> Result<Vec<Place>, String> {
    let walk = || {
        let mut walker = Walker {
            skeleton,
            findings: Findings::default(),
            maps: HashSet::new(),
            stored: Stored::default(),
            input: Rule::Any,
            is_lost: false,
        };
        walker.script(script, Use::default());
        (!walker.is_lost).then_some(walker.findings)
    };
    // The thread also contains the parser's panics, as on a number too large for it.
    let findings = (bracket_depth(script).max(case_depth(script)) <= MAX_DEPTH).then(|| {
        let thread = std::thread::Builder::new().stack_size((script.len() + 128) * STACK_PER_BYTE);
        std::thread::scope(|scope| thread.spawn_scoped(scope, walk).ok()?.join().ok()?)
    });
    findings.flatten().unwrap_or_else(|| Findings::unread(script)).conclude(script, skeleton)
}

/// How deeply `(`, `${` and `[` nest, as far as can be told without parsing.
fn bracket_depth(script: &str) -> usize {
    let (mut open, mut deepest, mut previous) = (Vec::new(), 0, 0);
    for byte in script.bytes() {
        match (previous, byte) {
            (b'\\', _) => {}
            (_, b'(') => open.push(b')'),
            (b'$', b'{') => open.push(b'}'),
            (b'$' | b'_' | b'a'..=b'z' | b'A'..=b'Z', b'[') => open.push(b']'),
            _ if open.last() == Some(&byte) => open.truncate(open.len() - 1),
            _ => {}
        }
        deepest = deepest.max(open.len());
        previous = if previous == b'\\' { 0 } else { byte };
    }
    deepest
}

/// Likewise for `case WORD in`. SQL's `case when` has no `esac`, and must not count.
fn case_depth(script: &str) -> usize {
    let words = script.split(|c: char| c.is_whitespace() || ";&|()".contains(c));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let depths = words.windows(3).scan(0_usize, |open, words| {
        match words {
            ["case", _, "in"] => *open += 1,
            ["esac", ..] => *open = open.saturating_sub(1),
            _ => {}
        }
        Some(*open)
    });
    depths.max().unwrap_or(0)
}

/// Whether it is spelt `((...))`, which bash may read as arithmetic where the parser did not.
fn may_be_arithmetic(outer: &SubshellCommand) -> bool {
    let first = outer.list.0.first().and_then(|item| item.0.first.seq.first());
    matches!(first, Some(Command::Compound(CompoundCommand::Subshell(inner), _))
        if inner.loc.start.index == outer.loc.start.index + 1
            && inner.loc.end.index + 1 == outer.loc.end.index)
}

pub(super) struct Walker<'a> {
    skeleton: &'a Skeleton<'a>,
    pub(super) findings: Findings,
    /// Arrays declared with `-A`, whose subscripts are not arithmetic.
    pub(super) maps: HashSet<String>,
    pub(super) stored: Stored,
    /// The strictest rule that the commands just walked have for their input.
    pub(super) input: Rule,
    /// Some text with a value in it could not be parsed.
    pub(super) is_lost: bool,
}

/// In these methods `output` is what becomes of the text that the commands print.
impl Walker<'_> {
    pub(super) fn script(&mut self, script: &str, output: Use<'_>) {
        match Parser::new(script.as_bytes(), &ParserOptions::default()).parse_program() {
            Ok(program) => {
                program.complete_commands.iter().for_each(|list| self.list(list, output))
            }
            Err(_) => self.is_lost |= has_value(script),
        }
    }

    pub(super) fn list(&mut self, list: &CompoundList, output: Use<'_>) {
        for (_, pipeline) in list.0.iter().flat_map(|item| item.0.iter()) {
            self.pipeline(pipeline, output);
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, mut output: Use<'_>) {
        let mut input = Rule::Any;
        for command in pipeline.seq.iter().rev() {
            if self.prints_a_count(command) {
                output = Use::default();
            }
            input = self.input_of(|this| this.command(command, output));
            output = output.through_program().and(input);
        }
        self.input = self.input.max(input);
    }

    fn prints_a_count(&self, command: &Command) -> bool {
        let Command::Simple(SimpleCommand { word_or_name: Some(name), suffix, .. }) = command
        else {
            return false;
        };
        let first = suffix.iter().flat_map(|suffix| &suffix.0).next();
        name.value == "wc"
            || name.value == "grep"
                && matches!(first, Some(Item::Word(it)) if self.unquoted(&it.value).has_flag("c") && !has_value(&it.value))
    }

    /// The rule for the input of the commands that `walk` visits.
    pub(super) fn input_of(&mut self, walk: impl FnOnce(&mut Self)) -> Rule {
        let outer = std::mem::take(&mut self.input);
        walk(self);
        std::mem::replace(&mut self.input, outer)
    }

    fn command(&mut self, command: &Command, output: Use<'_>) {
        match command {
            Command::Simple(simple) => self.simple(simple, output),
            Command::Compound(body, redirects) => {
                self.redirected(redirects, output, |this, output| this.compound(body, output));
            }
            Command::Function(function) => {
                self.findings.place_all(&function.fname.value, Quoting::Bare, NAME.into());
                let FunctionBody(body, redirects) = &function.body;
                self.redirected(redirects, Use::default(), |this, output| {
                    this.compound(body, output)
                });
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirected(redirects, output, |this, _| this.test(&test.expr));
            }
        }
    }

    fn redirected(
        &mut self,
        redirects: &Option<RedirectList>,
        output: Use<'_>,
        walk: impl FnOnce(&mut Self, Use<'_>),
    ) {
        let redirects = redirects.iter().flat_map(|list| &list.0);
        let output = output.and(self.written_to(redirects.clone()));
        walk(self, output);
        let input = output.through_program().and(self.input);
        redirects.for_each(|redirect| self.redirect(redirect, input));
    }

    fn compound(&mut self, command: &CompoundCommand, output: Use<'_>) {
        match command {
            CompoundCommand::Arithmetic(sum) => self.arithmetic(&sum.expr.value),
            CompoundCommand::ArithmeticForClause(each) => {
                let parts = [&each.initializer, &each.condition, &each.updater];
                parts.into_iter().flatten().for_each(|part| self.arithmetic(&part.value));
                self.list(&each.body.list, output);
            }
            CompoundCommand::BraceGroup(group) => self.list(&group.list, output),
            CompoundCommand::Subshell(subshell) => {
                self.is_lost |= may_be_arithmetic(subshell);
                self.list(&subshell.list, output);
            }
            CompoundCommand::ForClause(each) => {
                self.findings.place_all(&each.variable_name, Quoting::Bare, NAME.into());
                let usage = Use { rule: Rule::Any, variable: Some(&each.variable_name) };
                each.values.iter().flatten().for_each(|word| self.word(&word.value, usage));
                self.list(&each.body.list, output);
            }
            CompoundCommand::CaseClause(case) => {
                self.word(&case.value.value, Use::default());
                for branch in &case.cases {
                    branch.patterns.iter().for_each(|word| self.word(&word.value, Use::default()));
                    branch.cmd.iter().for_each(|list| self.list(list, output));
                }
            }
            CompoundCommand::IfClause(choice) => {
                let elses = choice
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|it| it.condition.iter().chain([&it.body]));
                [&choice.condition, &choice.then]
                    .into_iter()
                    .chain(elses)
                    .for_each(|it| self.list(it, output));
            }
            CompoundCommand::WhileClause(repeat) | CompoundCommand::UntilClause(repeat) => {
                self.list(&repeat.0, output);
                self.list(&repeat.1.list, output);
            }
            CompoundCommand::Coprocess(process) => {
                process.name.iter().for_each(|name| self.word(&name.value, NAME.into()));
                self.command(&process.body, Use::default());
            }
        }
    }

    fn test(&mut self, test: &ExtendedTestExpr) {
        use BinaryPredicate as Is;
        match test {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left);
                self.test(right);
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                self.test(inner)
            }
            ExtendedTestExpr::UnaryTest(predicate, word) => {
                let rule = match predicate {
                    UnaryPredicate::ShellVariableIsSetAndAssigned
                    | UnaryPredicate::ShellVariableIsSetAndNameRef => {
                        self.unquoted(&word.value).name_rule()
                    }
                    _ => Rule::Any,
                };
                self.word(&word.value, rule.into());
            }
            ExtendedTestExpr::BinaryTest(predicate, left, right) => {
                let rule = match predicate {
                    Is::ArithmeticEqualTo
                    | Is::ArithmeticNotEqualTo
                    | Is::ArithmeticLessThan
                    | Is::ArithmeticLessThanOrEqualTo
                    | Is::ArithmeticGreaterThan
                    | Is::ArithmeticGreaterThanOrEqualTo => Rule::Integer,
                    _ => Rule::Any,
                };
                self.word(&left.value, rule.into());
                self.word(&right.value, rule.into());
            }
        }
    }

    pub(super) fn unquoted(&self, word: &str) -> Word {
        let hollow = unquote_str(word);
        Word { text: self.skeleton.fill(&hollow), hollow }
    }
}
