//! Walks the inside of a word: its quotes, expansions and substitutions.

use brush_parser::ParserOptions;
use brush_parser::word::{
    self, Parameter, ParameterExpr as Expansion, ParameterTransformOp, WordPiece,
    WordPieceWithSource,
};

use super::findings::{Place, Quoting, Use};
use super::rule::{Rule, VARIABLE_NAME};
use super::skeleton::{self, has_value};
use super::walk::Walker;

impl Walker<'_> {
    pub(super) fn word(&mut self, word: &str, usage: Use<'_>) {
        self.text(word, Quoting::Bare, usage);
    }

    pub(super) fn arithmetic(&mut self, expression: &str) {
        self.text(expression, Quoting::Arithmetic, Rule::Integer.into());
    }

    pub(super) fn subscript(&mut self, array: &str, index: &str) {
        if self.maps.contains(array) {
            self.word(index, Rule::Plain("the key of an array").into());
        } else {
            self.arithmetic(index);
        }
    }

    /// Unless `quoting` is bare, quotes in `text` are ordinary characters.
    pub(super) fn text(&mut self, text: &str, quoting: Quoting, usage: Use<'_>) {
        if !has_value(text) && !text.contains(['$', '`']) {
            return self.literal(text, quoting, false, usage);
        }
        let parse = if quoting == Quoting::Bare { word::parse } else { word::parse_heredoc };
        match parse(text, &ParserOptions::default()) {
            Ok(pieces) => self.pieces(&pieces, quoting, usage),
            Err(_) => self.is_lost |= has_value(text),
        }
    }

    fn pieces(&mut self, pieces: &[WordPieceWithSource], quoting: Quoting, usage: Use<'_>) {
        let mut after_dollar = false;
        for WordPieceWithSource { piece, .. } in pieces {
            match piece {
                // The parser passes an expansion that it does not understand as text.
                WordPiece::Text(text) if after_dollar && text.starts_with(['{', '(', '[']) => {
                    self.is_lost = true
                }
                WordPiece::Text(text) => self.literal(text, quoting, after_dollar, usage),
                WordPiece::EscapeSequence(text) => self.literal(text, quoting, after_dollar, usage),
                WordPiece::SingleQuotedText(text) => {
                    self.literal(text, Quoting::Single, false, usage)
                }
                WordPiece::AnsiCQuotedText(text) => {
                    self.literal(text, Quoting::AnsiC, false, usage)
                }
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(inner, Quoting::Double, usage);
                }
                WordPiece::ParameterExpansion(expansion) => {
                    self.expansion(expansion, quoting, usage)
                }
                // Bash may read `$((...))` as arithmetic where the parser did not.
                WordPiece::CommandSubstitution(script)
                    if script.starts_with('(') && script.ends_with(')') =>
                {
                    self.is_lost = true
                }
                WordPiece::CommandSubstitution(script) => self.script(script, usage),
                WordPiece::BackquotedCommandSubstitution(script) => {
                    self.script(&unescaped(script), usage)
                }
                WordPiece::ArithmeticExpression(expression) => self.arithmetic(&expression.value),
                WordPiece::TildeExpansion(_) => {}
            }
            after_dollar = matches!(piece, WordPiece::Text(text) if text == "$");
        }
    }

    fn literal(&mut self, text: &str, quoting: Quoting, mut after_dollar: bool, usage: Use<'_>) {
        if usage.rule == Rule::Integer {
            let names = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            names
                .filter(|name| !name.is_empty())
                .for_each(|name| self.findings.note_variable(name, usage));
        }
        let is_range = quoting == Quoting::Bare && is_brace_range(text);
        for (before, index) in skeleton::split(text) {
            let backslashes = before.len() - before.trim_end_matches('\\').len();
            let lead = match (std::mem::take(&mut after_dollar), before) {
                (true, "") => "$",
                (true, "\\") => "$\\",
                _ if quoting != Quoting::Single && backslashes % 2 == 1 => "\\",
                _ => "",
            };
            match index {
                // Braces are expanded before variables are.
                Some(index) if is_range => {
                    self.findings.place(index, Quoting::Verbatim.into(), usage.and(Rule::Integer))
                }
                Some(index) => self.findings.place(index, Place { quoting, lead }, usage),
                None => {}
            }
        }
    }

    fn expansion(&mut self, expansion: &Expansion, quoting: Quoting, usage: Use<'_>) {
        let (parameter, indirect) = match expansion {
            Expansion::Parameter { parameter, indirect } => (parameter, indirect),
            Expansion::ParameterLength { parameter, indirect } => {
                return self.parameter(parameter, *indirect, Use::default());
            }
            Expansion::UseDefaultValues { parameter, indirect, default_value: word, .. }
            | Expansion::IndicateErrorIfNullOrUnset {
                parameter,
                indirect,
                error_message: word,
                ..
            }
            | Expansion::UseAlternativeValue {
                parameter, indirect, alternative_value: word, ..
            } => {
                word.iter().for_each(|word| self.text(word, quoting, usage));
                (parameter, indirect)
            }
            Expansion::AssignDefaultValues { parameter, indirect, default_value: word, .. } => {
                let assigned = Use { variable: name_of(parameter), ..usage };
                word.iter().for_each(|word| self.text(word, quoting, assigned));
                (parameter, indirect)
            }
            // In a pattern, quotes are quotes even within double quotes.
            Expansion::RemoveSmallestSuffixPattern { parameter, indirect, pattern }
            | Expansion::RemoveLargestSuffixPattern { parameter, indirect, pattern }
            | Expansion::RemoveSmallestPrefixPattern { parameter, indirect, pattern }
            | Expansion::RemoveLargestPrefixPattern { parameter, indirect, pattern }
            | Expansion::UppercaseFirstChar { parameter, indirect, pattern }
            | Expansion::UppercasePattern { parameter, indirect, pattern }
            | Expansion::LowercaseFirstChar { parameter, indirect, pattern }
            | Expansion::LowercasePattern { parameter, indirect, pattern } => {
                pattern.iter().for_each(|pattern| self.word(pattern, Use::default()));
                (parameter, indirect)
            }
            Expansion::ReplaceSubstring { parameter, indirect, pattern, replacement, .. } => {
                self.word(pattern, Use::default());
                replacement.iter().for_each(|replacement| self.word(replacement, usage));
                (parameter, indirect)
            }
            Expansion::Substring { parameter, indirect, offset, length } => {
                [offset].into_iter().chain(length).for_each(|it| self.arithmetic(&it.value));
                (parameter, indirect)
            }
            Expansion::Transform {
                parameter,
                indirect,
                op: ParameterTransformOp::PromptExpand,
            } => {
                return self.parameter(
                    parameter,
                    *indirect,
                    usage.and(Rule::Plain("expanded as a prompt")),
                );
            }
            Expansion::Transform { parameter, indirect, .. } => (parameter, indirect),
            Expansion::VariableNames { .. } | Expansion::MemberKeys { .. } => return,
        };
        self.parameter(parameter, *indirect, usage);
    }

    fn parameter(&mut self, parameter: &Parameter, indirect: bool, usage: Use<'_>) {
        if let Parameter::NamedWithIndex { name, index } = parameter {
            self.subscript(name, index);
        }
        let as_name = if indirect { VARIABLE_NAME } else { Rule::Any };
        if let Some(name) = name_of(parameter) {
            self.findings.note_variable(name, usage.and(as_name));
        }
    }
}

fn name_of(parameter: &Parameter) -> Option<&str> {
    match parameter {
        Parameter::Named(name)
        | Parameter::NamedWithIndex { name, .. }
        | Parameter::NamedWithAllIndices { name, .. } => Some(name),
        Parameter::Positional(_) | Parameter::Special(_) => None,
    }
}

/// Such as `{1..N}`, where all the values of `text` are between the braces.
fn is_brace_range(text: &str) -> bool {
    let Some((before, rest)) = text.split_once('{') else {
        return false;
    };
    let Some((range, after)) = rest.split_once('}') else {
        return false;
    };
    range.contains("..") && !range.contains([',', '/']) && !has_value(before) && !has_value(after)
}

/// The script that the text between backquotes stands for.
fn unescaped(backquoted: &str) -> String {
    let mut script = String::new();
    let mut characters = backquoted.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| character == '\\' && "\\$`".contains(*next));
        script.push(escaped.unwrap_or(character));
    }
    script
}
