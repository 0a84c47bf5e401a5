//! The input is a script in which each `§` is a value, and then perhaps `¦VALUE`.
//!
//! Nothing is run. The script that would be run is read again, and must give the same words as the
//! one that was written does with an ordinary letter in the value's place.

use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token, uncached_tokenize_str};

use crate::shell::{self, Invocation, Text, Value};

/// With it, no value is plain enough to be written into a script.
const SYNTAX: &str = " ;'\u{e001}";
const LETTER: &str = "\u{e000}";

pub fn check(input: &str) {
    let (template, value) = input.split_once('¦').unwrap_or((input, SYNTAX));
    let words = Vec::from_iter(template.split(' ').map(|word| filled(word, value)));
    if let Ok(invocation) = shell::argv(&words) {
        assert!(invocation.argv.iter().eq(words.iter().map(|word| &word.text)));
    }
    let placed = shell::script(&filled(template, value));
    let is_ambiguous = ["MILLRACE", LETTER, "\u{e001}"].iter().any(|it| template.contains(it));
    if let Ok(invocation) = placed
        && value == SYNTAX
        && template.contains('§')
        && !is_ambiguous
    {
        check_placed(template, &invocation);
    }
}

fn filled(template: &str, value: &str) -> Text {
    let mut text = Text { text: template.replace('§', value), values: Vec::new() };
    for (earlier, (at, mark)) in template.match_indices('§').enumerate() {
        let start = at - earlier * mark.len() + earlier * value.len();
        text.values.push(Value { range: start..start + value.len(), name: "params.v".into() });
    }
    text
}

fn check_placed(template: &str, Invocation { argv, env, .. }: &Invocation) {
    let script = argv.last().expect("the script is the last argument");
    assert!(!script.contains('\u{e001}'), "the value is in {script:?}");
    assert!(env.iter().all(|(_, carried)| carried.ends_with(SYNTAX)), "it was changed: {env:?}");
    if !argv[0].ends_with("bash") {
        return;
    }

    let written = template.replace("\r\n", "\n").replace('§', LETTER);
    let written = written.trim_start_matches('\u{feff}');
    let Some(meant) = Reader { env: &[] }.script(written) else { return };
    let Some(given) = Reader { env }.script(script) else { return };
    assert_eq!(given, meant, "{script:?} does not mean {template:?}");

    if let [first, second, ..] = &meant[..] {
        let is_evaluated = first == "eval" && second.contains(LETTER) && !second.contains("$(");
        assert!(!is_evaluated, "`eval` is given the value in {template:?}");
    }
}

/// Takes the quotes off a script's words. It gives `None` for what it cannot judge.
struct Reader<'a> {
    env: &'a [(String, String)],
}

impl Reader<'_> {
    fn script(&self, script: &str) -> Option<Vec<String>> {
        // The body of a here-document is no word, and the parser is slow on deep brackets.
        if script.contains("<<") || script.matches(['(', '[']).count() > 5 {
            return None;
        }
        let options = ParserOptions::default();
        let read = |token: &Token| match token {
            Token::Operator(operator, _) => Some(operator.clone()),
            Token::Word(word, _) => self.pieces(&word::parse(word, &options).ok()?),
        };
        let tokens = uncached_tokenize_str(script, &options.tokenizer_options()).ok()?;
        std::panic::catch_unwind(|| tokens.iter().map(read).collect()).ok()?
    }

    fn pieces(&self, pieces: &[WordPieceWithSource]) -> Option<String> {
        pieces.iter().map(|it| self.piece(&it.piece)).collect()
    }

    fn piece(&self, piece: &WordPiece) -> Option<String> {
        use word::{Parameter::Named, ParameterExpr as Expansion};
        Some(match piece {
            WordPiece::Text(text)
            | WordPiece::SingleQuotedText(text)
            | WordPiece::AnsiCQuotedText(text) => text.clone(),
            WordPiece::EscapeSequence(text) => text[1..].to_owned(),
            WordPiece::DoubleQuotedSequence(inner)
            | WordPiece::GettextDoubleQuotedSequence(inner) => self.pieces(inner)?,
            WordPiece::CommandSubstitution(inner) => {
                format!("$({})", self.script(inner)?.join("¦"))
            }
            WordPiece::ParameterExpansion(Expansion::Parameter { parameter, indirect: false }) => {
                parameter.to_string()
            }
            WordPiece::ParameterExpansion(Expansion::UseAlternativeValue {
                parameter: Named(name),
                ..
            }) => self.env.iter().find(|it| it.0 == *name)?.1.replace(SYNTAX, LETTER),
            _ => return None,
        })
    }
}
