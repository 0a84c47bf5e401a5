//! The input is a Java properties file, and then also a key and a value around its first `=`.

use millrace_flow::model::Properties;

use crate::project;

fn read(text: &str) -> Option<Properties> {
    let flow = project::load(&[("a.properties", text), ("a.job", "type=command")])?.pop()?;
    Some(flow.scopes.into_iter().flat_map(|scope| scope.values).collect())
}

pub fn check(input: &str) {
    if let Some(saved) = project::from_windows(input) {
        assert_eq!(read(&saved), read(input));
    }
    let (key, value) = input.split_once('=').unwrap_or_default();
    let key = format!("own.{key}");
    let stored = format!("{} = {}", escaped(&key), escaped(value));
    assert_eq!(read(&stored), Some([(key, value.to_owned())].into()));
}

fn escaped(text: &str) -> String {
    String::from_iter(text.encode_utf16().map(|unit| match char::from_u32(unit.into()) {
        Some(plain) if plain.is_ascii_alphanumeric() => plain.to_string(),
        Some(sign @ ' '..='~') => format!("\\{sign}"),
        _ => format!("\\u{unit:04x}"),
    }))
}
