//! What expressions give when a job is rendered.

use super::{one_action, rendered, sound};

const PROPERTIES: &str = "n=7\nhalf=0.5\nyes=TRUE\nblank=\na.b=dotted\nouter=<${inner}>${unset}\n\
                          inner=${n}\nbraces={{ ds }}\nuser.name=ann";

fn value(expression: &str) -> Result<String, String> {
    let action = one_action(&format!("<shell><exec><![CDATA[{expression}]]></exec></shell>"));
    let project = sound(&[("workflow.xml", &*action), ("job.properties", PROPERTIES)]);
    let with = rendered(&project.flows[0], "a", "2027-01-31T02:30:00Z")?;
    Ok(with["run"][0].as_str().unwrap().into())
}

#[test]
fn values_are_converted_as_in_jsp() {
    for (expression, expected) in [
        ("${n + 1} ${n * half} ${n / 7} ${n mod 4} ${-n} ${1 - -2}", "8 3.5 1.0 3 -7 3"),
        ("{# a #} ${n} {#", "{# a #} 7 {#"),
        ("${-0.0} ${-(half - half)} ${-blank}", "-0.0 -0.0 0"),
        ("${10 * MB} ${GB div 1} ${blank + 1} ${null}|${1e-4}", "10485760 1.073741824E9 1 |1.0E-4"),
        (
            "${n gt 10} ${n gt '10'} ${n == 7.0} ${yes eq true} ${yes eq 'true'}",
            "false true true true false",
        ),
        ("${empty blank} ${not empty n} ${n and true} ${null == blank}", "true true false false"),
        ("${yes ? 'a' : missing} ${not yes and missing} ${yes or missing}", "a false true"),
        (
            "${outer} ${wf:conf('outer')} ${wf:conf(concat('in', 'ner'))}",
            "<7>${unset} <7>${unset} 7",
        ),
        ("${a.b} ${wf:conf('a.b')} ${firstNotNull(wf:conf('no'), 'd')}", "dotted dotted d"),
        (
            r#"${'${'}x} {{ ds }} {${n}} ${braces} ${"it's"} ${'\'}}'}"#,
            "${x} {{ ds }} {7} {{ ds }} it's '}}",
        ),
        (r"${replaceAll('a-12', '(\\w)-(\\d+)', '$2x$1')} ${trim(' a ')}", "12xa a"),
        ("${appendAll('a,b', '/x', ',')} ${urlEncode('a b/中')}", "a/x,b/x a+b%2F%E4%B8%AD"),
        (
            "${wf:user()} ${wf:name()} ${timestamp()}|${wf:lastErrorNode()}",
            "ann wf 2027-01-31T02:30Z|",
        ),
    ] {
        assert_eq!(value(expression).as_deref(), Ok(expected), "{expression}");
    }
}

#[test]
fn a_bad_value_is_named() {
    for (expression, cause) in [
        ("${missing}", "no `missing`"),
        ("${yes * 2}", "`TRUE` is not a number"),
        ("${n mod 0}", "divides by zero"),
        ("${1 ? 2 : 3}", "neither true nor false"),
        ("${replaceAll(n, concat('(?', '=a)'), '')}", "look-around"),
    ] {
        let refusal = value(expression).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
