//! Precedence, substitution and expressions, through `merge` and `render`.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::context::RunFacts;
use crate::model::Scope;

fn properties(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn object(value: Value) -> Object {
    serde_json::from_value(value).unwrap()
}

/// A run that began at 01:02:03.045 on Monday 1 March 2027 in Shanghai.
fn context(properties: Properties) -> Context {
    let run = RunFacts {
        id: 7,
        flow: "nightly".into(),
        timezone: "Asia/Shanghai".into(),
        ..RunFacts::default()
    };
    Context {
        run: Arc::new(run),
        run_started_at: "2027-02-28T17:02:03.045Z".parse().unwrap(),
        attempt: 1,
        properties,
        workspace: Some("/ws".into()),
        ..Context::default()
    }
}

fn look_up(lookup: Lookup, properties: Properties) -> Result<Value, String> {
    let with = object(json!({ "value": lookup }));
    render(&with, &BTreeMap::new(), &context(properties))
        .map(|done| done.with["value"].clone())
        .map_err(|e| e.0)
}

fn resolve(command: &str, others: &[(&str, &str)]) -> Result<String, String> {
    let all = properties(&[others, &[("command", command)]].concat());
    look_up(Lookup::One("command".into()), all).map(|value| as_text(&value))
}

#[test]
fn a_run_for_another_date_is_shown_that_date_as_its_start() {
    let mut context = context(Properties::new());
    let day = |context: &Context| super::built_in::start(context).unwrap().date().to_string();
    assert_eq!(day(&context), "2027-03-01");
    Arc::make_mut(&mut context.run).logical_date = "2026-11-30T16:00Z".parse().unwrap();
    assert_eq!(day(&context), "2026-12-01");
}

#[test]
fn each_layer_overrides_the_ones_before_it() {
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    let layer = |from: usize, value: &str| -> Properties {
        names[from..].iter().map(|name| (name.to_string(), value.to_owned())).collect()
    };
    let scopes = vec![
        Scope { parent: None, values: layer(0, "root") },
        Scope { parent: Some(0), values: layer(1, "folder") },
    ];
    let mut context = context(Properties::new());
    Arc::make_mut(&mut context.run).params = object(json!(layer(2, "param")));
    let into_group = object(json!(layer(3, "into group")));
    let group = Job { name: "g".into(), properties: layer(4, "group"), ..Job::default() };
    let into_job = object(json!({ "f": 5, "g": 5, JOB_ID: "forged" }));
    let job = Job {
        name: "g:load".into(),
        member_of: Some("g".into()),
        needs: vec!["g:x".into(), "g:y".into()],
        properties: layer(6, "own"),
        inherits: Some(1),
        ..Job::default()
    };
    let levels = [
        Level { job: &group, inputs: vec![&into_group] },
        Level { job: &job, inputs: vec![&into_job] },
    ];
    let merged = merge(&Flow { scopes, ..Flow::default() }, &levels, &context);
    assert_eq!(
        names.map(|name| &merged[name]),
        ["root", "folder", "param", "into group", "group", "5", "own"]
    );
    let injected =
        [JOB_ID, "azkaban.job.attempt", "azkaban.job.innodes", "azkaban.flow.nested.path"];
    assert_eq!(injected.map(|name| &merged[name]), ["load", "0", "x,y", "g:load"]);
}

#[test]
fn references_are_replaced_recursively() {
    let known =
        [("a", "${b}-${b}"), ("b", "中"), ("p", "a"), ("two", "$(1+1)"), (JOB_FOLDER, "etl")];
    for (text, expected) in [
        ("${a} ${${p}}", "中-中 中-中"),
        ("$HOME ${a-b} ${x:-y} ${j:k} ${} ${a", "$HOME ${a-b} ${x:-y} ${j:k} ${} ${a"),
        ("$(${two}*3)", "6"),
        ("${azkaban.flow.flowid}#${azkaban.flow.execid} ${working.dir}", "nightly#7 /ws/etl"),
        ("${azkaban.flow.start.timestamp}", "2027-03-01T01:02:03.045+08:00"),
        ("${azkaban.flow.start.month}${azkaban.flow.start.milliseconds}", "03045"),
    ] {
        assert_eq!(resolve(text, &known).as_deref(), Ok(expected));
    }
    assert_eq!(
        resolve("${azkaban.flow.flowid}", &[("azkaban.flow.flowid", "mine")]).unwrap(),
        "mine"
    );
    assert_eq!(resolve("${working.dir}", &[(WORKING_DIR, "/opt/etl")]).unwrap(), "/opt/etl");
    assert_eq!(
        resolve("${working.dir}", &[(WORKING_DIR, "bin"), (JOB_FOLDER, "etl")]).unwrap(),
        "/ws/etl/bin"
    );
}

#[test]
fn a_failure_names_the_property() {
    assert_eq!(
        resolve("${path}", &[("path", "/${regoin}"), ("region", "eu")]).unwrap_err(),
        "`path` uses `${regoin}`, which is not defined; did you mean `region`?"
    );
    assert!(resolve("${a}", &[("a", "${b}"), ("b", "${a}")]).unwrap_err().ends_with("a -> b -> a"));
    assert!(
        resolve("echo $(date +%F)", &[])
            .unwrap_err()
            .starts_with("in `command`, `$(date +%F)` cannot")
    );
}

#[test]
fn growth_and_depth_are_bounded() {
    let chain = |length: usize, copies: usize, seed: &str| -> Properties {
        let links =
            (0..length).map(|n| (format!("p{n}"), format!("${{p{}}}", n + 1).repeat(copies)));
        links.chain([(format!("p{length}"), seed.to_owned())]).collect()
    };
    let first = || Lookup::One("p0".into());
    assert!(look_up(first(), chain(60, 2, "x")).unwrap_err().contains("grows past 1 MiB"));
    assert_eq!(look_up(first(), chain(60, 2, "")).unwrap(), "");
    assert!(
        look_up(first(), chain(10_000, 1, "x")).unwrap_err().contains("more than 100 properties")
    );
    let mut wide = chain(19, 2, "x");
    wide.extend((0..100).map(|n| (format!("q{n}"), "${p0}".to_owned())));
    assert!(look_up(Lookup::All {}, wide).unwrap_err().contains("32 MiB in all"));
    let nested = format!("$({}1{})", "(".repeat(1000), ")".repeat(1000));
    assert!(resolve(&nested, &[]).unwrap_err().contains("nested more than"));
    let growing = format!("$('aa'{})", ".replace('a','aaaa')".repeat(50));
    assert!(resolve(&growing, &[]).unwrap_err().contains("more than 4096 bytes"));
}

#[test]
fn a_property_that_the_job_does_not_use_cannot_fail_it() {
    let all = look_up(Lookup::All {}, properties(&[("a", "${missing}"), ("b", "$(1+1)")])).unwrap();
    assert_eq!([&all["a"], &all["b"], &all[WORKING_DIR]], ["${missing}", "2", "/ws"]);
}

#[test]
fn the_first_property_that_is_set_is_taken() {
    let names = Lookup::FirstOf(["a", "b", "c"].map(String::from).into());
    assert_eq!(look_up(names, properties(&[("b", "1"), ("c", "${missing}")])).unwrap(), "1");
}

#[test]
fn expressions_give_what_jexl_gives() {
    for (text, expected) in [
        (
            "$(7/2) $(7.0/2) $((1+2)) $(2+3*4) $(-7%3) $(8.0/2) $(5000000.0*2)",
            "3 3.5 3 14 2 4.0 1.0E7",
        ),
        ("$('a'+1) $('1'+1) $(010+1) $('08'+1) $('1.5'*2)", "a1 2 9 9 3.0"),
        ("$(1>0?'y':'n') $(0==0 ? 1 : 1/0) $('b'<'a' || !false) $(false && 1/0)", "y 1 true false"),
        (
            r#"$('2027-03-01'.replace('-','').substring(0,6)) $("it\"s".toUpperCase())"#,
            "202703 IT\"S",
        ),
        ("$(1+1) $(cat f) $(date) $(1+1)", "$(1+1) $(cat f) $(date) 2"),
    ] {
        assert_eq!(resolve(text, &[]).as_deref(), Ok(expected));
        assert_eq!(check(text), Ok(()));
    }
}

#[test]
fn dates_follow_joda_and_simple_date_format() {
    let joda = "new('org.joda.time.DateTime')";
    let java = |pattern: &str, date: &str| {
        format!("new('java.text.SimpleDateFormat',\"{pattern}\").format({date})")
    };
    for (source, expected) in [
        (format!("{joda}.minusDays(1).toString('yyyy-MM-dd')"), "2027-02-28"),
        (
            format!("{joda}.minusMonths(2).withDayOfMonth(31).plusMonths(1).toString('YYYYMMdd')"),
            "20270228",
        ),
        (
            format!("{joda}.minusHours(2).toString('yy/M/d h a EEE MMMM SS Z')"),
            "27/2/28 11 PM Sun February 04 +0800",
        ),
        (format!("{joda}.withTimeAtStartOfDay()"), "2027-03-01T00:00:00.000+08:00"),
        (format!("{joda}.withDayOfWeek(7).getDayOfMonth()"), "7"),
        (
            "new('org.joda.time.DateTime','2024-03-01').minusDays(1).toString('MM月dd')".into(),
            "02月29",
        ),
        (java("yyyy-MM-dd'T'HH 'o''clock'", "new('java.util.Date')"), "2027-03-01T01 o'clock"),
        (
            java("MMdd", "new('java.util.Date', new('java.util.Date').getTime() - 86400000L)"),
            "0228",
        ),
        (java("yyyy YYYY", "new('org.joda.time.DateTime','2026-12-28').toDate()"), "2026 2027"),
    ] {
        assert_eq!(resolve(&format!("$({source})"), &[]).as_deref(), Ok(expected), "{source}");
    }
}

#[test]
fn other_expressions_fail_and_check_says_so() {
    for (text, cause) in [
        ("$(date +%F)", "put a shell's `$(...)` in a script"),
        ("$(cat ${file})", "`cat` means nothing"),
        ("$(1+(2)", "has no `)`"),
        ("$(08+1)", "octal"),
        ("$(1/0)", "divides by zero"),
        ("$(new('java.io.File','x'))", "`java.io.File` cannot be made"),
        ("$(new('org.joda.time.DateTime').era())", "`era` is not a known method"),
        ("$(new('org.joda.time.DateTime').toString('qq'))", "the letter `q`"),
    ] {
        assert!(resolve(text, &[("file", "f")]).unwrap_err().contains(cause), "{text}");
        assert!(check(text).unwrap_err().contains(cause), "{text}");
    }
    assert_eq!(check("$(new('org.joda.time.DateTime','${day}').minusDays(${n}))"), Ok(()));
}

/// Fully parenthesised arithmetic and its value.
fn arithmetic() -> impl Strategy<Value = (String, i128)> {
    (0..100i128).prop_map(|n| (n.to_string(), n)).prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), 0..3usize, inner).prop_map(|((left, a), operator, (right, b))| {
            (
                format!("({left} {} {right})", ["+", "-", "*"][operator]),
                [a + b, a - b, a * b][operator],
            )
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn arithmetic_is_exact((source, value) in arithmetic()) {
        prop_assert_eq!(resolve(&format!("<$({source})>"), &[]), Ok(format!("<{value}>")));
    }

    #[test]
    fn a_value_arrives_unchanged(before in "[^$]{0,12}", value in "[^$]{0,12}", after in "[^$]{0,12}") {
        let resolved = resolve(&format!("{before}${{outer}}{after}"), &[("outer", "${inner}"), ("inner", &value)]);
        prop_assert_eq!(resolved, Ok(format!("{before}{value}{after}")));
    }

    #[test]
    fn check_agrees_with_render(text in r#"\$\((\$\(|[()'"\\+*/%?:.,!<=中a0179 -]){0,10}\)"#) {
        prop_assert_eq!(check(&text).is_ok(), resolve(&text, &[]).is_ok());
    }
}
