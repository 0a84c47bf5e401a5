//! A JSON Schema in words, for plugins' parameters and the API's bodies.

use serde_json::Value;

use crate::show::{self, Markup};

/// Plugins write their own schemas, so nothing bounds their depth but this.
const DEEPEST: usize = 6;

pub struct Field {
    pub name: String,
    pub kind: Markup,
    pub is_required: bool,
    pub about: String,
    pub default: Option<String>,
}

/// Reads the schemas of one document.
pub struct Reader<'a> {
    pub document: &'a Value,
    /// Where each named type has a page, if it has one.
    pub pages: Option<&'a str>,
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    items(&schema["oneOf"]).chain(items(&schema["anyOf"]))
}

pub fn about(schema: &Value) -> String {
    let mut places = [schema].into_iter().chain(choices(schema));
    places.find_map(|it| it["description"].as_str()).unwrap_or_default().to_owned()
}

impl Reader<'_> {
    pub fn kind(&self, schema: &Value) -> Markup {
        Markup(self.kind_within(schema, DEEPEST))
    }

    fn named(&self, name: &str) -> String {
        if let Some(item) = name.strip_prefix("Page_") {
            return format!("page of {}", self.named(item));
        }
        let label = show::text(name);
        match self.pages {
            Some(pages) => {
                let href = show::text(format!("{pages}/{}", crate::links::encode(name)));
                format!(r#"<a class="link" href="{href}">{label}</a>"#)
            }
            None => label.0,
        }
    }

    fn kind_within(&self, schema: &Value, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else { return "…".into() };
        if let Some(target) = schema["$ref"].as_str() {
            return self.named(target.rsplit('/').next().unwrap_or(target));
        }
        let code = |value| format!("<code>{}</code>", show::text(show::value(value)));
        let mut kinds = Vec::from_iter(items(&schema["enum"]).map(code));
        kinds.extend(choices(schema).map(|choice| self.kind_within(choice, depth)));
        if kinds.is_empty() {
            let names = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
            let of = |word: &str, inner: &Value| match inner.as_object() {
                Some(keys) if !keys.is_empty() => match self.kind_within(inner, depth) {
                    inner if inner.contains(" or ") => format!("{word} of ({inner})"),
                    inner => format!("{word} of {inner}"),
                },
                _ => word.to_owned(),
            };
            kinds.extend(names.map(|name| match name {
                "array" => of("list", &schema["items"]),
                "object" => of("map", &schema["additionalProperties"]),
                "string" => show::text(schema["format"].as_str().unwrap_or(name)).0,
                other => show::text(other).0,
            }));
        }
        if kinds.is_empty() { "any".into() } else { kinds.join(" or ") }
    }

    pub fn fields(&self, schema: &Value) -> Vec<Field> {
        let referred = |part: &Value| self.document.pointer(part["$ref"].as_str()?.get(1..)?);
        let parts = items(&schema["allOf"]).map(|part| referred(part).unwrap_or(part));
        let mut fields = Vec::new();
        for part in parts.chain([schema]) {
            for (name, own) in part["properties"].as_object().into_iter().flatten() {
                fields.push(Field {
                    name: name.clone(),
                    kind: self.kind(own),
                    is_required: items(&part["required"]).any(|it| it == name),
                    about: about(own),
                    default: own.get("default").filter(|it| !it.is_null()).map(Value::to_string),
                });
            }
        }
        fields.sort_by_key(|field| !field.is_required);
        fields
    }
}
