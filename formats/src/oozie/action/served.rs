//! The actions that the server carries out itself: mail, and sub-workflows as child runs.

use millrace_flow::model::Control;

use super::Action;
use crate::import::text::quoted;
use crate::oozie::USER;
use crate::oozie::application::Kind;
use crate::oozie::expression::{Scope, call, map};

/// Names the team's SMTP connection, if that is not `mail`.
const MAIL_CONNECTION: &str = "millrace.mail.connection";

impl Action<'_, '_, '_> {
    pub(super) fn email(&mut self) -> &'static str {
        let body = self.body;
        body.allow("to cc bcc subject body content_type attachment", self.reader.report());
        for at in body.children.iter().filter(|it| !it.text.is_empty()) {
            match at.name.as_str() {
                "attachment" => self.reader.error(at, "<attachment> is not supported in <email>"),
                "cc" => self.reader.warning(at, "the addresses of <cc> are added to <to>"),
                "content_type" if at.text != "text/plain" => {
                    self.reader.warning(at, "the mail is sent as text/plain");
                }
                _ => {}
            }
        }
        let mut to = self.required("to");
        to.push_literal(",");
        to.push(&self.optional("cc").unwrap_or_default());
        for (key, list) in [("to", Some(to)), ("bcc", self.optional("bcc"))] {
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
