//! The input is text with `${...}`. The template that it becomes must give what a plain walk of
//! its syntax tree gives.

#[allow(dead_code, unused_imports)]
#[path = "../../formats/src/oozie/expression/mod.rs"]
mod expression;

use millrace_flow::context::{Context, RunFacts};
use millrace_flow::{Object, template};
use serde_json::{Value, json};

use self::expression::{Expr, Scope, Workflow, parse};

const USER: &str = "user.name";
const PROPERTIES: [(&str, &str); 5] =
    [("n", "7"), ("x", "2.5"), ("s", "a 'b' {{c}}"), ("t", "true"), ("a.b", "2027-01-31T02:30Z")];

pub fn check(input: &str) {
    let mut scope = Scope {
        known: PROPERTIES.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        workflow: Some(Workflow { earlier: vec!["first".into()], ..Workflow::default() }),
        ..Scope::default()
    };
    let Ok(text) = scope.translate(input) else { return };
    if let Err(mistake) = template::check(&text.template()) {
        return assert!(is_limit(&mistake.message), "{}: {}", text.template(), mistake.message);
    }
    let tree = parse(input).expect("it was translated");
    let walked = tree.iter().map(|part| apply("text", vec![walk(part)?]));
    let walked: Result<Vec<Value>, Stop> = walked.collect();

    // A text is also spelt as one expression, where it is the argument of a function.
    for spelt in [text.template(), format!("{{{{ {} }}}}", text.expression())] {
        match (scope.evaluate(&spelt, &text.uses), &walked) {
            (_, Err(Stop::NotJudged)) | (Err(_), Err(Stop::Failed)) => {}
            (Err(cause), Ok(_)) => assert!(is_limit(&cause), "{spelt}: {cause}"),
            (Ok(value), Err(Stop::Failed)) => panic!("{spelt} should fail, and gives {value}"),
            (Ok(value), Ok(parts)) => {
                assert_eq!(
                    value,
                    String::from_iter(parts.iter().flat_map(Value::as_str)),
                    "{spelt}"
                )
            }
        }
    }
}

fn is_limit(message: &str) -> bool {
    message.contains("too deeply") || message.contains("too many")
}

enum Stop {
    Failed,
    NotJudged,
}

fn walk(tree: &Expr) -> Result<Value, Stop> {
    let each = |trees: &[Expr]| trees.iter().map(walk).collect::<Result<Vec<_>, _>>();
    let truth = |tree| Ok(apply("truth", vec![walk(tree)?])? == true);
    match tree {
        Expr::Literal(value) => Ok(value.clone()),
        Expr::Variable(name) => {
            PROPERTIES.iter().find(|it| it.0 == name).map(|it| it.1.into()).ok_or(Stop::NotJudged)
        }
        Expr::Operator(name, operands) => match (*name, &operands[..]) {
            ("not", [operand]) => Ok(json!(!truth(operand)?)),
            ("and", [left, right]) => Ok(json!(truth(left)? && truth(right)?)),
            ("or", [left, right]) => Ok(json!(truth(left)? || truth(right)?)),
            ("?:", [test, yes, no]) => walk(if truth(test)? { yes } else { no }),
            _ => apply(name, each(operands)?),
        },
        Expr::Call(name, arguments) => match name.strip_prefix("coord:").unwrap_or(name) {
            name if name.contains(':') || ["timestamp", "user", "conf"].contains(&name) => {
                Err(Stop::NotJudged)
            }
            name => apply(name, each(arguments)?),
        },
    }
}

/// One operator or function, with its values passed as data and not spelt in the template.
fn apply(name: &str, values: Vec<Value>) -> Result<Value, Stop> {
    let others = String::from_iter((1..values.len()).map(|at| format!(", params.all[{at}]")));
    let call = format!("{{{{ params.all[0] | el('{name}'{others}) }}}}");
    let params = Object::from_iter([("all".into(), values.into())]);
    let context =
        Context { run: RunFacts { params, ..RunFacts::default() }.into(), ..Context::default() };
    let filled = template::fill(&Object::from_iter([("it".into(), call.into())]), &context).0;
    filled.map(|mut it| it["it"].take()).map_err(|_| Stop::Failed)
}
