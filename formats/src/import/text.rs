//! Text as native flows spell it, for every source.

use std::collections::HashSet;

use millrace_flow::Object;
use millrace_flow::template::is_template;

use crate::native::is_variable_name;

const LONGEST_SLUG: usize = 100;

/// A template that gives `text` itself, also as the end of a longer one, where `{#` opens a comment.
pub fn literal(text: &str) -> String {
    if is_template(text) || text.contains("{#") { raw(text) } else { text.to_owned() }
}

/// As [`literal`], where a `{{ }}` follows.
pub fn literal_before_expression(text: &str) -> String {
    if text.ends_with('{') { raw(text) } else { literal(text) }
}

fn raw(text: &str) -> String {
    // The word that ends a block is cut in two.
    format!("{{% raw %}}{}{{% endraw %}}", text.replace("endraw", "end{% endraw %}{% raw %}raw"))
}

/// `text` as a constant in an expression.
pub fn quoted(text: &str) -> String {
    if text.contains(|c: char| c.is_control() || "'\\".contains(c)) {
        serde_json::Value::from(text).to_string()
    } else {
        format!("'{text}'")
    }
}

/// `owner.name`, or `owner['name']` where a dot would be misread.
pub fn member(owner: &str, name: &str) -> String {
    if is_variable_name(name) {
        format!("{owner}.{name}")
    } else {
        format!("{owner}[{}]", quoted(name))
    }
}

/// The `with` of an `assert` that always fails, to stand in for a job that cannot be imported.
pub fn failing(reason: &str) -> Object {
    Object::from_iter([("that".into(), false.into()), ("message".into(), literal(reason).into())])
}

/// A valid name that resembles `text`, or else `fallback`.
pub fn slug(text: &str, fallback: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty());
    let mut slug = Vec::from_iter(words).join("-");
    slug.truncate(slug.floor_char_boundary(LONGEST_SLUG));
    if slug.is_empty() { fallback.to_owned() } else { slug }
}

/// `name`, or `name-2` and so on if that is taken. The answer is then taken too.
pub fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    let mut choices = std::iter::once(name.to_owned()).chain(numbered);
    choices.find(|choice| taken.insert(choice.clone())).expect("the numbers never end")
}

/// What to say of a setting that seems to hold a password.
pub fn password_advice(name: &str) -> String {
    format!(
        "`{name}` seems to hold a password, which anyone who reads the files can see; store it \
         with `millrace secret set` and write `{{{{ secrets.NAME }}}}`"
    )
}
