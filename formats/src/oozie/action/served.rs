//! The actions that the server carries out itself: mail, and sub-workflows as child runs.

use millrace_flow::model::Control;

use super::Action;
use crate::import::text::quoted;
use crate::oozie::USER;
use crate::oozie::application::Kind;
use crate::oozie::expression::{Scope, call, map};

/// Names the team's SMTP connection, if that is not `mail`.
const MAIL_CONNECTION: &str = "millrace.mail.connection";

/// Any `charset` is passed over, as all mail is sent in UTF-8 and says so.
fn is_html(content_type: &str) -> Result<bool, String> {
    match content_type.split(';').next().unwrap_or_default().trim().to_lowercase().as_str() {
        "" | "text/plain" => Ok(false),
        "text/html" => Ok(true),
        _ => Err("<content_type> takes text/plain or text/html".into()),
    }
}

impl Action<'_, '_, '_> {
    pub(super) fn email(&mut self) -> &'static str {
        let body = self.body;
        body.allow("to cc bcc subject body content_type attachment", self.reader.report());
        let filled = |name| body.child(name).filter(|it| !it.text.is_empty());
        if let Some(at) = filled("attachment") {
            self.reader.error(at, "<attachment> is not supported in <email>");
        }
        let is_html =
            filled("content_type").and_then(|at| self.reader.parsed(at, &at.text, is_html));
        self.set("html", is_html.filter(|it| *it));
        let (to, cc, bcc) = (self.required("to"), self.optional("cc"), self.optional("bcc"));
        for (key, list) in [("to", Some(to)), ("cc", cc), ("bcc", bcc)] {
            let Some(list) = list else { continue };
            let all = self.reader.value(body, &call("addresses", [list.expression()]), &list.uses);
            self.set(key, all);
        }
        for key in ["subject", "body"] {
            let text = self.required(key);
            self.set(key, text.template());
        }
        let connection = self.reader.scope.property(MAIL_CONNECTION).unwrap_or("mail".into());
        if let Err(mistake) = millrace_flow::names::check("connection", &connection) {
            self.reader.error(body, format!("`{MAIL_CONNECTION}`: {mistake}"));
        }
        self.job.connection = Some(connection);
        self.job.control = Some(Control::Email);
        "email"
    }

    pub(super) fn sub_workflow(&mut self) -> &'static str {
        let body = self.body;
        body.allow("app-path propagate-configuration configuration", self.reader.report());
        self.job.control = Some(Control::Flow);
        let propagates = body.child("propagate-configuration");
        let mut given = self.reader.configuration(body);
        if propagates.is_none() && self.reader.scope.is_set(USER) {
            given.insert(0, (USER.into(), self.reader.translate(body, "${wf:user()}")));
        }
        let mut params = map(given.iter().map(|(name, value)| (name, value.expression())));
        let mut child = Scope::default();
        if let Some(at) = propagates {
            let scope = &self.reader.scope;
            params = call("merge", [scope.all_properties(), params]);
            (child.known, child.later) = (scope.known.clone(), scope.later.clone());
            given.splice(..0, scope.bound.clone());
            if self.globals.element.is_some_and(|global| global.child("configuration").is_some()) {
                self.reader
                    .warning(at, "properties are passed on, but the settings of <global> are not");
            }
        }
        for (name, value) in given {
            child.known.remove(&name);
            match self.reader.preview(&value) {
                Ok(value) if !value.contains("${") => drop(child.known.insert(name, value)),
                _ => drop(child.later.insert(name)),
            }
        }

        let at = body.required("app-path", self.reader.report());
        if let Some((file, path, uri)) =
            at.and_then(|at| self.reader.definition(at, Kind::Workflow, false))
        {
            if path.uses.reads_params && !uri.contains("${") {
                params = call("if path", [params, path.expression(), quoted(&uri)]);
            }
            let flow = self.reader.app.child_flow(&file, child, &self.reader.scope);
            self.set("flow", flow);
        }
        self.set("params", format!("{{{{ {params} }}}}"));
        "flow"
    }
}
