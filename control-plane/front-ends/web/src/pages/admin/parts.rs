//! The small parts that only these pages use. Each escapes what it is given.

use std::fmt::{self, Display};

use askama::filters::HtmlSafe;
use jiff::SignedDuration;
use millrace_protocol::api::Role;

use crate::show::{self, Markup, text};
use crate::visit::Frame;

pub struct Button {
    hidden: Markup,
    name: String,
    label: String,
    /// For those who do not see the row that it is in.
    about: String,
    class: &'static str,
    question: Option<String>,
}

impl Button {
    pub fn new(hidden: Markup, name: String, label: String) -> Self {
        Self { hidden, about: name.clone(), name, label, class: "small", question: None }
    }

    /// What to call its subject, where that has an id for a name.
    pub fn about(self, about: impl Display) -> Self {
        Self { about: about.to_string(), ..self }
    }

    pub fn class(self, class: &'static str) -> Self {
        Self { class, ..self }
    }

    /// Makes it ask first. `{}` stands for its subject.
    pub fn asking(self, question: &str) -> Self {
        Self { question: Some(question.replace("{}", &self.about)), ..self }
    }
}

impl Display for Button {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hidden, class, .. } = self;
        let (name, label, about) = (text(&self.name), text(&self.label), text(&self.about));
        let (confirm, danger) = match &self.question {
            Some(question) => (format!(r#" data-confirm="{}""#, text(question)), " danger"),
            None => (String::new(), ""),
        };
        write!(
            f,
            r#"<form method="post" data-key="{label} {name}"{confirm}>{hidden}<input type="hidden" name="name" value="{name}"><button class="{class}{danger}" aria-label="{label} {about}">{label}</button></form>"#
        )
    }
}

impl HtmlSafe for Button {}

/// A bar with its figure in words above it.
pub fn meter(
    label: impl Display,
    used: impl Display,
    most: impl Display,
    words: impl Display,
) -> Markup {
    let (label, used, most, words) = (text(label), text(used), text(most), text(words));
    Markup(format!(
        r#"<div class="gauge"><small>{label}</small><span>{words}</span><meter value="{used}" max="{most}" aria-label="{label}"></meter></div>"#
    ))
}

pub fn share(label: impl Display, used: &u32, most: &u32) -> Markup {
    meter(label, used, most, format!("{used} of {most}"))
}

pub fn seconds(seconds: &f64) -> String {
    match SignedDuration::try_from_secs_f64(*seconds) {
        Ok(length) if !length.is_zero() => show::duration(length),
        _ => "0s".into(),
    }
}

pub fn tags<T: Display>(names: impl IntoIterator<Item = T>) -> Markup {
    let tags = names.into_iter().map(|name| format!(r#"<span class="tag">{}</span>"#, text(name)));
    Markup(format!(r#"<span class="tags">{}</span>"#, String::from_iter(tags)))
}

pub fn role_options(chosen: impl Display) -> Markup {
    let chosen = chosen.to_string();
    let option = |role: &Role| {
        let selected = if role.as_str() == chosen { " selected" } else { "" };
        format!("<option{selected}>{role}</option>")
    };
    Markup(Role::ALL.iter().map(option).collect())
}

/// The page of `project/flow`. Another team's `team/project/flow` has none.
pub fn flow_page(frame: &Frame, name: &str) -> Option<String> {
    let (project, flow) = name.split_once('/').filter(|(_, flow)| !flow.contains('/'))?;
    Some(frame.to.flow(project, flow))
}

pub fn flow_link(frame: &Frame, name: &str) -> Markup {
    match flow_page(frame, name) {
        Some(page) => Markup(format!(r#"<a href="{}">{}</a>"#, text(page), text(name))),
        None => text(name),
    }
}

fn tabs(frame: &Frame, base: &str, tabs: &[(&str, &str)]) -> Markup {
    let tab = |(label, path): &(&str, &str)| {
        let href = format!("{base}{path}");
        let current = if href == frame.path { r#" aria-current="page""# } else { "" };
        format!(r#"<a href="{}"{current}>{label}</a>"#, text(href))
    };
    let tabs = String::from_iter(tabs.iter().map(tab));
    Markup(format!(r#"<nav class="tabs" aria-label="Sections">{tabs}</nav>"#))
}

pub fn settings_tabs(frame: &Frame) -> Markup {
    let pages = [
        ("Secrets", ""),
        ("Variables", "/variables"),
        ("Connections", "/connections"),
        ("Limits", "/limits"),
        ("Retention", "/retention"),
    ];
    tabs(frame, &frame.to.at("settings"), &pages)
}

pub fn access_tabs(frame: &Frame) -> Markup {
    let pages = [("Members", ""), ("Tokens", "/tokens"), ("Single sign-on", "/groups")];
    tabs(frame, &frame.to.at("access"), &pages)
}

pub fn installation_tabs(frame: &Frame) -> Markup {
    tabs(
        frame,
        "/ui/installation",
        &[("Teams", ""), ("Retention", "/retention"), ("Audit", "/audit")],
    )
}
