//! Reads the JavaScript of a `condition`, and writes the native expression as it goes.

use super::{Macro, Part, quoted};

const DEEPEST: usize = 16;

const MOST_OPERANDS: usize = 100;

/// From the loosest to the tightest. A longer operator comes before its prefix.
const OPERATORS: [&[&str]; 4] = [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"]];

const MACROS: [(&str, Macro); 5] = [
    ("all_success", Macro::AllSuccess),
    ("all_failed", Macro::AllFailed),
    ("all_done", Macro::AllDone),
    ("one_success", Macro::OneSuccess),
    ("one_failed", Macro::OneFailed),
];

/// Each rule writes its translation and returns whether its value is always true or false.
#[derive(Default)]
pub struct Parser<'a> {
    pub rest: &'a str,
    pub(super) parts: Vec<Part>,
    pub on_parents: Option<Macro>,
    pub depth: usize,
    pub operands: usize,
    pub joins_values: bool,
}

type Parsed = Result<bool, String>;

impl Parser<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn write(&mut self, code: impl Into<String>) {
        self.parts.push(Part::Code(code.into()));
    }

    /// In JavaScript only empty text and 0 are false, while a native test also reads `false`.
    fn make_boolean(&mut self, is_boolean: bool) {
        if !is_boolean {
            self.write(r#" | loosely("!=", "")"#);
        }
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.split_whitespace().next() {
            Some(found) => format!("expected {what} at `{found}`"),
            None => format!("expected {what} at its end"),
        }
    }

    pub fn whole(&mut self) -> Parsed {
        let is_boolean = self.binary(0)?;
        if self.rest.is_empty() {
            Ok(is_boolean)
        } else {
            Err(self.expected("one of && || == != < <= > >="))
        }
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(operators) = OPERATORS.get(level) else { return self.unary() };
        let mut is_boolean = self.binary(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            if matches!(operator, "&&" | "||") {
                self.joins_values |= !is_boolean;
                self.make_boolean(is_boolean);
                self.write(if operator == "&&" { " and " } else { " or " });
                let right_is_boolean = self.binary(level + 1)?;
                self.joins_values |= !right_is_boolean;
                self.make_boolean(right_is_boolean);
            } else {
                self.write(format!(" | loosely({}, ", quoted(operator)));
                self.binary(level + 1)?;
                self.write(")");
            }
            is_boolean = true;
        }
        Ok(is_boolean)
    }

    fn unary(&mut self) -> Parsed {
        let negates = self.eat("!");
        if !negates && !self.eat("(") {
            return self.operand();
        }
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(format!("it is nested more than {DEEPEST} deep"));
        }
        let had_macro = self.on_parents.is_some();
        self.write(if negates { "(not " } else { "(" });
        let is_boolean = if negates { self.unary()? } else { self.binary(0)? };
        if negates {
            if !had_macro && self.on_parents.is_some() {
                return Err("a macro cannot be negated; use its opposite".into());
            }
            self.make_boolean(is_boolean);
        } else if !self.eat(")") {
            return Err(self.expected("`)`"));
        }
        self.write(")");
        self.depth -= 1;
        Ok(negates || is_boolean)
    }

    fn operand(&mut self) -> Parsed {
        self.operands += 1;
        if self.operands > MOST_OPERANDS {
            return Err(format!("it has more than {MOST_OPERANDS} values"));
        }
        if self.eat("${") {
            return self.output().map(|()| false);
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.eat(quote)) {
            let (text, rest) =
                self.rest.split_once(quote).ok_or_else(|| format!("a {quote} is not closed"))?;
            if text.contains('\\') || text.contains("${") {
                return Err("quoted text cannot hold a backslash or `${`; write `${job:key}` without quotes".into());
            }
            self.write(quoted(text));
            self.rest = rest;
            return Ok(false);
        }
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c));
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        let is_boolean = self.word(word)?;
        self.rest = rest;
        Ok(is_boolean)
    }

    fn output(&mut self) -> Result<(), String> {
        let output = self
            .rest
            .split_once('}')
            .and_then(|(inner, rest)| Some((inner.split_once(':')?, rest)));
        let is_name = |name: &str| !name.trim().is_empty() && !name.contains([':', '{']);
        let ((job, key), rest) = output
            .filter(|((job, key), _)| is_name(job) && is_name(key))
            .ok_or("write a job's output as `${job:key}`")?;
        self.parts.push(Part::Output { job: job.trim().to_owned(), key: key.to_owned() });
        self.rest = rest;
        Ok(())
    }

    fn word(&mut self, word: &str) -> Parsed {
        if let Some((_, found)) = MACROS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) {
            if self.on_parents.replace(*found).is_some() {
                return Err(format!("`{word}` is its second macro, and only one is allowed"));
            }
            self.write("true");
            return Ok(true);
        }
        if matches!(word, "true" | "false") {
            self.write(word);
            return Ok(true);
        }
        // JavaScript reads a leading zero as octal, where the digits allow it.
        let octal = word.starts_with('0').then(|| u32::from_str_radix(word, 8).ok()).flatten();
        match octal.map(f64::from).or(word.parse().ok()).filter(|number| number.is_finite()) {
            Some(number) => self.write(format!("({number:?})")),
            None => {
                let hint = millrace_flow::names::suggestion(word, MACROS.map(|(name, _)| name));
                return Err(self.expected("`${job:key}`, a number, quoted text or a macro") + &hint);
            }
        }
        Ok(false)
    }
}
