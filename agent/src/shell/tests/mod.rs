//! Runs real shells on each position. In scripts, `§` stands for the value.

mod positions;

use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::positions::{ARITHMETIC, BASH_ONLY, NASTY, PARSED_AGAIN, PORTABLE};
use super::{Invocation, Text, Value, argv, script, script_in};

fn text(template: &str, value: &str) -> Text {
    let mut text = Text::default();
    for (index, piece) in template.split('§').enumerate() {
        if index > 0 {
            let start = text.text.len();
            text.text.push_str(value);
            text.values.push(Value { range: start..text.text.len(), name: "params.v".to_owned() });
        }
        text.text.push_str(piece);
    }
    text
}

fn with_show(template: &str, value: &str) -> Text {
    let (mark, template) =
        template.split_at(template.len() - template.trim_start_matches('\u{feff}').len());
    text(&format!("{mark}show() {{ printf '[%s]' \"$@\"; }}\n{template}"), value)
}

/// What it prints, or if it fails, what it printed and complained of.
fn run(invocation: Invocation) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("for-globs"), "").unwrap();
    let mut command = Command::new(&invocation.argv[0]);
    command
        .args(&invocation.argv[1..])
        .envs(invocation.env)
        .current_dir(&folder)
        .stdin(Stdio::null());
    let output = command.output().unwrap();
    assert!(!folder.path().join("marker").exists(), "a value ran in {}", invocation.display);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

#[track_caller]
fn assert_refused(outcome: Result<Invocation, String>, template: &str) {
    let message = outcome.expect_err(template);
    assert!(message.starts_with("`params.v` ") && !message.contains("marker"), "{message}");
}

#[test]
fn any_value_arrives_whole_in_bash() {
    for (template, expected) in PORTABLE.iter().chain(BASH_ONLY) {
        for value in NASTY {
            let printed = script(&with_show(template, value)).and_then(run);
            assert_eq!(printed, Ok(expected.replace('§', value)), "{template} with {value:?}");
        }
    }
}

#[test]
fn any_value_arrives_whole_where_there_is_only_sh() {
    for (template, expected) in PORTABLE {
        for value in NASTY {
            let printed = script_in(None, &with_show(template, value)).and_then(run);
            assert_eq!(printed, Ok(expected.replace('§', value)), "{template} with {value:?}");
        }
    }
}

#[test]
fn text_that_is_parsed_again_takes_only_plain_values() {
    for template in PARSED_AGAIN {
        assert_eq!(
            script(&text(template, "ab")).and_then(run),
            Ok("ab\n".to_owned()),
            "{template}"
        );
        for value in &NASTY[2..] {
            assert_refused(script(&text(template, value)), template);
        }
    }
    assert_refused(script(&text("sh -c 'rm -r out/§'", "")), "an empty value");
}

#[test]
fn commands_that_reach_another_shell_are_judged_without_being_run() {
    for template in [
        "ssh -p 22 host ls §",
        "SSH='ssh -i key host'; $SSH ls §",
        "sudo -u etl ssh host <<EOF\nls §\nEOF",
        "echo § | ssh host 'cd x && bash -s'",
        "su etl -c 'ls §'",
        "sudo -iu etl ls §",
        "flock lock -c 'ls §'",
        "./wrapper --image x sh -c 'ls §'",
        "python3 -u -c 'print(\"§\")'",
        "python3 - <<EOF\nprint('§')\nEOF",
        "perl -ne 'print \"§\"'",
        "PS4=§; set -x",
        "[ -v § ]",
        "echo 'unclosed §",
        "echo § 99999999999999999999>x",
    ] {
        assert!(script(&text(template, "a-1.b/中")).is_ok(), "{template}");
        assert_refused(script(&text(template, NASTY[5])), template);
    }
    for template in [
        "echo § | ssh -i key host 'cat > file'",
        "sudo -u etl grep -i § file",
        "python3 -c 'import sys' § -c §",
        "python3 load.py -c § <<< §",
        "awk -v x=§ '{ print x }' §",
        "bash load.sh -c § <<< §",
        "grep ssh §",
        "$TOOL_HOME/bin/tool -c §",
        "\"${HOME}\"/bin/tool -config §",
    ] {
        assert!(script(&text(template, NASTY[5])).is_ok(), "{template}");
    }
}

#[test]
fn arithmetic_takes_only_numbers() {
    for template in ARITHMETIC {
        assert_eq!(script(&text(template, "2")).and_then(run), Ok("3\n".to_owned()), "{template}");
        for value in ["HOME", "a[$(touch marker)]"] {
            assert_refused(script(&text(template, value)), template);
        }
    }
    let year = script(&text("day=§; echo $((${day:0:4} + 1))", "2027-01-31")).and_then(run);
    assert_eq!(year, Ok("2028\n".to_owned()));
}

#[test]
fn a_value_cannot_take_the_place_of_syntax() {
    for (template, value) in [
        ("cat <<'EOF'\n§\ntouch marker\nEOF", "EOF"),
        ("cat <<-\"EOF\"\n\tE§\ntouch marker\nEOF", "OF"),
        ("cat <<§\nx\n§", "EOF"),
        ("echo ${§}", "HOME"),
        ("echo $\\\n§", "a"),
        ("declare -a x; declare x=§", "($(touch marker))"),
        ("printf § x", "-va[$(touch marker)]"),
        ("echo > §", "/dev/tcp/"),
    ] {
        assert_refused(script(&text(template, value)), template);
    }
    assert_eq!(script(&text("§ a", "echo")).and_then(run), Ok("a\n".to_owned()));
    for value in ["touch marker", "x=1", "if"] {
        assert!(script(&text("§ true", value)).and_then(run).unwrap_err().contains("not found"));
    }
}

#[test]
fn a_script_stops_at_the_first_failing_line_or_pipe_stage() {
    for template in ["echo a\nfalse\necho b", "echo a\nfalse | cat\necho b"] {
        assert_eq!(script(&text(template, "")).and_then(run), Err("a\n".to_owned()));
    }
}

#[test]
fn arguments_are_passed_as_they_are_unless_a_shell_parses_them() {
    let command =
        |words: &[&str], value| argv(&words.iter().map(|it| text(it, value)).collect::<Vec<_>>());
    for value in NASTY {
        let printed =
            command(&["sh", "-c", r#"printf '[%s]' "$@""#, "_", "§", "a§"], value).and_then(run);
        assert_eq!(printed, Ok(format!("[{value}][a{value}]")));
    }
    for words in [&["sh", "-c", "echo §"][..], &["nice", "/bin/bash", "-ec", "echo §"]] {
        assert_eq!(command(words, "ab").and_then(run), Ok("ab\n".to_owned()));
        assert_refused(command(words, NASTY[5]), words[0]);
    }
    assert_refused(argv(&[text("§", "sh"), text("§", "-c"), text("§", NASTY[5])]), "all values");
    assert_eq!(command(&["echo", "--a=b", "§"], "it's").unwrap().display, "echo --a=b \"it's\"");
}

#[test]
fn values_are_displayed_unescaped_and_stay_out_of_the_arguments() {
    let invocation = script(&text("login § '§'", "pass word")).unwrap();
    assert_eq!(invocation.display, "login 'pass word' 'pass word'");
    assert!(!invocation.argv.concat().contains("pass word"));
    assert_eq!(invocation.env.len(), 1);
}

#[test]
fn what_no_process_can_be_given_is_refused() {
    let longest = "x".repeat(128 * 1024 - "MILLRACE_VALUE_0=\0".len());
    assert_eq!(script(&text("printf %s §", &longest)).and_then(run), Ok(longest.clone()));
    assert_refused(script(&text("echo §", &format!("{longest}x"))), "a long value");
    assert_refused(script(&text("echo §", "a\0b")), "NUL");
    assert_refused(argv(&[text("§", "a\0b")]), "NUL");
    assert!(argv(&[text("§§", &longest)]).unwrap_err().contains("params.v"));
    assert!(script(&text(&"true\n".repeat(30_000), "")).unwrap_err().contains("128 KiB"));
}

#[test]
fn deep_nesting_neither_overflows_the_stack_nor_hangs() {
    for (open, close, depth) in [
        ("{ ", "; }", 3000),
        ("if a; then ", "; fi", 1000),
        ("while a; do ", "; done", 1000),
        ("case a in a) ", ";; esac", 8),
        ("(a; ", " )", 8),
        ("echo \"$(", ")\"", 8),
        ("echo ${a:-", "}", 8),
    ] {
        let nested = [&open.repeat(depth), "echo §", &close.repeat(depth)].concat();
        assert!(script(&text(&nested, "a b")).is_ok(), "{open}");
    }
    for close in ["", "\nesac"] {
        let nested = ["case a in a) ".repeat(40), "echo §".into(), close.repeat(40)].concat();
        assert_refused(script(&text(&nested, "a b")), "case");
    }
    let in_a_row = "case a in a) ;; esac\nsql 'case when a in (1) then 2 end'\n".repeat(40);
    assert!(script(&text(&(in_a_row + "echo §"), "a b")).is_ok());
    assert_refused(script(&text(&["$(".repeat(20_000), "§".to_owned()].concat(), "a b")), "$(");
}

/// Part of a word, and what it gives.
fn fragment() -> impl Strategy<Value = (String, String)> {
    let leaves = [
        ("§", "§"),
        ("'§'", "§"),
        ("\"§\"", "§"),
        ("$'§'", "§"),
        ("\"'§\"", "'§"),
        ("'\"§'", "\"§"),
        ("\\'", "'"),
        ("\\\\", "\\"),
        ("'#'", "#"),
    ];
    let leaf =
        prop::sample::select(leaves.to_vec()).prop_map(|(a, b)| (a.to_owned(), b.to_owned()));
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            (inner.clone(), inner.clone()).prop_map(|(a, b)| (a.0 + &b.0, a.1 + &b.1)),
            inner
                .clone()
                .prop_map(|(word, gives)| (format!("\"$(show {word})\""), format!("[{gives}]"))),
            inner.prop_map(|(word, gives)| (format!("${{no:-{word}}}"), gives)),
        ]
    })
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_value_in_any_nest_of_quotes_is_one_argument(
        (word, gives) in fragment(),
        value in r#"([ -~\n\té]|\$\(touch marker\)|['"\\;]){0,12}"#,
    ) {
        let printed = script(&with_show(&format!("show {word} end"), &value)).and_then(run);
        prop_assert_eq!(printed, Ok(format!("[{}][end]", gives.replace('§', &value))));
    }
}
