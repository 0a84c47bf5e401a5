//! Parses text with `${...}` in the expression language of JSP 2.0.

use millrace_flow::names::excerpt;
use serde_json::Value;

/// The parser and the translation recurse.
const DEEPEST: usize = 100;

/// Loosest first: each spelling, and the name that it has in the tree.
const LEVELS: [&[(&str, &str)]; 6] = [
    &[("||", "or"), ("or", "or")],
    &[("&&", "and"), ("and", "and")],
    &[("==", "=="), ("eq", "=="), ("!=", "!="), ("ne", "!=")],
    &[
        ("<=", "<="),
        ("le", "<="),
        (">=", ">="),
        ("ge", ">="),
        ("<", "<"),
        ("lt", "<"),
        (">", ">"),
        ("gt", ">"),
    ],
    &[("+", "+"), ("-", "-")],
    &[("*", "*"), ("/", "/"), ("div", "/"), ("%", "%"), ("mod", "%")],
];
const UNARY: &[(&str, &str)] = &[("-", "-"), ("!", "not"), ("not", "not"), ("empty", "empty")];

#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    Literal(Value),
    /// With its dots: a property has no members, so `a.b` can only be a name.
    Variable(String),
    /// Also `[]` and `?:`.
    Operator(&'static str, Vec<Expr>),
    Call(String, Vec<Expr>),
}

/// Plain text becomes a literal.
pub fn parse(text: &str) -> Result<Vec<Expr>, String> {
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        parts.push(Expr::Literal(before.into()));
        let mut parser = Parser { rest: after, depth: 0 };
        let whole = parser.choice().and_then(|whole| parser.expect("}").map(|()| whole));
        parts.push(whole.map_err(|cause| format!("in `${{{}`: {cause}", excerpt(after)))?);
        rest = parser.rest;
    }
    parts.push(Expr::Literal(rest.into()));
    Ok(parts)
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

type Parsed = Result<Expr, String>;

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(token);
        let after =
            after.filter(|it| !(token.starts_with(is_in_name) && it.starts_with(is_in_name)));
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn one_of(&mut self, tokens: &[(&str, &'static str)]) -> Option<&'static str> {
        tokens.iter().find(|token| self.eat(token.0)).map(|token| token.1)
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.wanted(&format!("`{token}`"))) }
    }

    fn wanted(&self, what: &str) -> String {
        match self.rest.trim_start().chars().next() {
            Some(found) => format!("expected {what}, not `{found}`"),
            None => format!("expected {what} before the end"),
        }
    }

    fn descend(&mut self) -> Result<(), String> {
        self.depth += 1;
        if self.depth > DEEPEST { Err("this is nested too deeply".into()) } else { Ok(()) }
    }

    fn choice(&mut self) -> Parsed {
        let depth = self.depth;
        // A bracket costs a frame for each level of operators.
        (0..4).try_for_each(|_| self.descend())?;
        let mut whole = self.binary(0)?;
        if self.eat("?") {
            let then = self.choice()?;
            self.expect(":")?;
            whole = Expr::Operator("?:", vec![whole, then, self.choice()?]);
        }
        self.depth = depth;
        Ok(whole)
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let depth = self.depth;
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = self.one_of(operators) {
            self.descend()?;
            left = Expr::Operator(operator, vec![left, self.binary(level + 1)?]);
        }
        self.depth = depth;
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        if let Some(operator) = self.one_of(UNARY) {
            self.descend()?;
            return Ok(Expr::Operator(operator, vec![self.unary()?]));
        }
        let mut value = self.primary()?;
        loop {
            let key = if self.eat("[") {
                let key = self.choice()?;
                self.expect("]").map(|()| key)?
            } else if self.eat(".") {
                let name = self.name().ok_or_else(|| self.wanted("a name"))?;
                if let Expr::Variable(start) = &mut value {
                    start.extend([".", name]);
                    continue;
                }
                Expr::Literal(name.into())
            } else {
                return Ok(value);
            };
            self.descend()?;
            value = Expr::Operator("[]", vec![value, key]);
        }
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn name(&mut self) -> Option<&'a str> {
        self.rest = self.rest.trim_start();
        Some(self.take(is_in_name)).filter(|name| !name.is_empty())
    }

    fn primary(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.choice()?;
            return self.expect(")").map(|()| inner);
        } else if let Some(quote) = self.one_of(&[("'", "'"), ("\"", "\"")]) {
            return self.string(quote);
        }
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return self.number();
        }
        let name = self.name().ok_or_else(|| self.wanted("a value"))?;
        if let Ok(constant @ (Value::Bool(_) | Value::Null)) = serde_json::from_str(name) {
            return Ok(Expr::Literal(constant));
        }
        // In `a ? b:concat(c, d)` the colon belongs to the choice.
        let is_prefix = ["wf", "coord", "fs", "hadoop", "hcat", "bundle"].contains(&name);
        let start = self.rest;
        let local = (is_prefix && self.eat(":")).then(|| self.name()).flatten();
        if !self.eat("(") {
            self.rest = start;
            return Ok(Expr::Variable(name.into()));
        }
        let mut arguments = Vec::new();
        while !self.eat(")") {
            if !arguments.is_empty() && !self.eat(",") {
                return Err(self.wanted("`,` or `)`"));
            }
            arguments.push(self.choice()?);
        }
        Ok(Expr::Call(local.map_or(name.into(), |local| format!("{name}:{local}")), arguments))
    }

    fn string(&mut self, quote: &str) -> Parsed {
        let mut text = String::new();
        loop {
            text += self.take(|c| c != '\\' && !quote.contains(c));
            if let Some(rest) = self.rest.strip_prefix(quote) {
                self.rest = rest;
                return Ok(Expr::Literal(text.into()));
            }
            let rest = self.rest.strip_prefix('\\').ok_or("a quote is never closed")?;
            let escaped = rest.chars().next().filter(|c| "\\'\"".contains(*c));
            text.push(escaped.unwrap_or('\\'));
            self.rest = &rest[usize::from(escaped.is_some())..];
        }
    }

    fn number(&mut self) -> Parsed {
        let start = self.rest;
        self.take(|c| c.is_ascii_digit() || c == '.');
        let exponent = self.rest.strip_prefix(['e', 'E']);
        let exponent = exponent.map(|it| it.strip_prefix(['+', '-']).unwrap_or(it));
        if let Some(digits) = exponent.filter(|it| it.starts_with(|c: char| c.is_ascii_digit())) {
            self.rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        }
        let written = &start[..start.len() - self.rest.len()];
        let number = match written.contains(['.', 'e', 'E']) {
            true => written.parse::<f64>().ok().filter(|it| it.is_finite()).map(Value::from),
            false => written.parse::<i64>().ok().map(Value::from),
        };
        number.map(Expr::Literal).ok_or_else(|| format!("`{}` is not a number", excerpt(written)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn trees() -> impl Strategy<Value = Expr> {
        let leaf = prop_oneof![
            "[a-c'\"\\\\}$ {中]{0,5}".prop_map(|text| Expr::Literal(text.into())),
            (0..1000_i64).prop_map(|number| Expr::Literal(number.into())),
            (0..99_u8).prop_map(|number| Expr::Literal((f64::from(number) + 0.5).into())),
            Just(Expr::Literal(Value::Null)),
            "(order|note|left|eq1|emptied|a\\.b)".prop_map(Expr::Variable),
        ];
        leaf.prop_recursive(4, 24, 3, |inner| {
            let operator = |names: Vec<&'static str>, count: usize| {
                (prop::sample::select(names), prop::collection::vec(inner.clone(), count))
                    .prop_map(|(name, operands)| Expr::Operator(name, operands))
            };
            prop_oneof![
                operator(LEVELS.concat().iter().map(|it| it.1).collect(), 2),
                operator(UNARY.iter().map(|it| it.1).collect(), 1),
                operator(vec!["[]"], 2),
                operator(vec!["?:"], 3),
                ("(concat|wf:conf)", prop::collection::vec(inner.clone(), 0..3))
                    .prop_map(|(name, arguments)| Expr::Call(name, arguments)),
            ]
        })
    }

    /// With only the brackets that it needs where nothing looser than `level` may stand.
    fn show(tree: &Expr, level: usize, style: usize) -> String {
        let spell = |tokens: &[(&'static str, &str)], name: &str| {
            let all = Vec::from_iter(tokens.iter().filter(|it| it.1 == name).map(|it| it.0));
            all[style % all.len()]
        };
        let show = |tree, level| show(tree, level, style);
        let (own, text) = match tree {
            Expr::Literal(Value::String(text)) => {
                (8, format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'")))
            }
            Expr::Literal(other) => (8, other.to_string()),
            Expr::Variable(name) => (8, name.clone()),
            Expr::Call(name, all) => (
                8,
                format!("{name}({})", Vec::from_iter(all.iter().map(|it| show(it, 0))).join(",")),
            ),
            Expr::Operator(name, operands) => match &operands[..] {
                [a] => (7, format!("{} {}", spell(UNARY, name), show(a, 7))),
                [a, b] if *name == "[]" => (8, format!("{}[{}]", show(a, 8), show(b, 0))),
                [a, b] => {
                    let at = LEVELS.iter().position(|all| all.iter().any(|it| it.1 == *name));
                    let (at, sign) = (at.unwrap(), spell(&LEVELS.concat(), name));
                    (at + 1, format!("{} {sign} {}", show(a, at + 1), show(b, at + 2)))
                }
                all => {
                    (0, format!("{}?{}:{}", show(&all[0], 1), show(&all[1], 0), show(&all[2], 0)))
                }
            },
        };
        if own < level { format!("({text})") } else { text }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_tree_reads_back_in_any_spelling(tree in trees(), style in 0..2_usize) {
            let text = format!("a}}${{{}}}$", show(&tree, 0, style));
            let expected = vec![Expr::Literal("a}".into()), tree, Expr::Literal("$".into())];
            prop_assert_eq!(parse(&text), Ok(expected), "{}", text);
        }

        #[test]
        fn any_text_gives_a_tree_or_a_message(text in "\\$\\{([-+(),.:?'\"\\\\\\[\\]}1e中 ]|wf|not){0,16}") {
            let is_sound = parse(&text).map_or_else(|it| it.starts_with("in `$"), |it| it.len() > 2);
            prop_assert!(is_sound);
        }
    }

    #[test]
    fn depth_is_bounded() {
        for link in ["(", "-", "1+", "a[", "a?b:", "f("] {
            let refusal = parse(&format!("${{{}1}}", link.repeat(100_000))).unwrap_err();
            assert!(refusal.ends_with("nested too deeply"), "{refusal}");
        }
    }
}
