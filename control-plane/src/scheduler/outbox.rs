//! Putting alerts and the mail of `email` jobs in the outbox, in the commit of their cause.

use millrace_flow::graph::JobIndex;
use millrace_flow::json::as_text;
use millrace_flow::links::FlowId;
use millrace_flow::model::Occasion;
use millrace_flow::run::Outcome;
use millrace_flow::{Object, names};
use millrace_protocol::api::{Alert, AlertState};

use super::Scheduler;
use super::control::{fatal, setting};
use crate::error::{Error, Result};
use crate::outbox::{AlertRecord, Mail, Relay, Target, one_line, recipients, shortened};
use crate::records::Awaited;

/// The connection for targets that are addresses, where a team has several mail servers.
const MAIL: &str = "mail";
const LINES_SHOWN: usize = 20;
const LONGEST_MAIL: usize = 1 << 20;

/// Something to tell, before it has a target.
pub(super) struct Notice {
    pub flow: FlowId,
    pub run: Option<i64>,
    pub occasion: Option<Occasion>,
    /// Each target hears of a cause once, however often it is raised.
    pub cause: String,
    pub subject: String,
    pub body: String,
}

/// One line for each of the first few, and a count of the rest.
pub(super) fn listed(lines: impl IntoIterator<Item = String>) -> String {
    let mut lines = lines.into_iter();
    let mut shown: Vec<_> = lines.by_ref().take(LINES_SHOWN).map(|it| one_line(&it)).collect();
    shown.extend(Some(lines.count()).filter(|more| *more > 0).map(|it| format!("and {it} more")));
    shown.join("\n")
}

impl Scheduler {
    pub(super) fn raise(&mut self, notice: &Notice, target: Option<&str>) {
        let Some((_, graph)) = self.deployed_flow(&notice.flow) else {
            self.put_in_outbox(notice, target, &notice.body, None);
            return;
        };
        let contacts = [("Owner", &graph.flow().owner), ("Runbook", &graph.flow().runbook)];
        let contacts = contacts.iter().filter_map(|(label, value)| {
            Some(format!("\n{label}: {}", shortened(value.as_ref()?, 500)))
        });
        let body: String = [notice.body.clone()].into_iter().chain(contacts).collect();
        self.put_in_outbox(notice, target, body.trim(), None);
    }

    fn put_in_outbox(
        &mut self,
        notice: &Notice,
        target: Option<&str>,
        body: &str,
        mail: Option<Mail>,
    ) -> i64 {
        let record = AlertRecord { mail, ..self.new_alert(notice, target, body) };
        self.batch().add_alert(&record, &notice.cause);
        self.stir_news(&record.team);
        record.alert.id
    }

    pub(super) fn new_alert(
        &mut self,
        notice: &Notice,
        target: Option<&str>,
        body: &str,
    ) -> AlertRecord {
        self.last_alert += 1;
        let alert = Alert {
            id: self.last_alert,
            occasion: notice.occasion,
            target: target.map(Into::into),
            project: notice.flow.project.clone(),
            flow: notice.flow.flow.clone(),
            run: notice.run,
            subject: one_line(&notice.subject),
            body: body.to_owned(),
            state: AlertState::Pending,
            attempts: 0,
            last_error: None,
            created_at: self.now,
            next_attempt_at: Some(self.now),
            sent_at: None,
        };
        AlertRecord { team: notice.flow.team.clone(), alert, mail: None, call: None }
    }

    /// Read for each attempt, so that mending a connection mends what is still to be sent.
    pub fn target(&self, team: &str, name: Option<&str>) -> Result<Target, String> {
        let name = name.ok_or("there is no one to tell; name a connection under `notify: late`")?;
        if names::is_mail(name) {
            let to = recipients(Some(&name.into()))?;
            return Ok(Target::Smtp(self.mail_server(team)?.addressed(to)));
        }
        let connection =
            self.teams[team].connection(name, &self.options.keys).ok_or_else(|| {
                format!("the team has no connection `{name}`; `millrace connection set` makes one")
            })?;
        let neither = || "it has neither an smtp:// or smtps:// `url` nor a `webhook`".to_owned();
        (Target::of(&connection).and_then(|target| target.ok_or_else(neither)))
            .map_err(|why| format!("connection `{name}`: {why}"))
    }

    pub(super) fn mail_server(&self, team: &str) -> Result<Relay, String> {
        let relay = |name: &str| match self.target(team, Some(name)) {
            Ok(Target::Smtp(relay)) => Some(relay),
            _ => None,
        };
        let mut all = self.teams[team].connections.keys().filter_map(|name| relay(name));
        let only = || all.next().filter(|_| all.next().is_none());
        relay(MAIL).or_else(only).ok_or_else(|| {
            format!(
                "mail needs the team's mail server: \
                 `millrace connection set {MAIL} --with url=smtp://HOST --with from=ADDRESS`"
            )
        })
    }

    pub(super) fn begin_email(&mut self, id: i64, job: JobIndex, with: &Object) -> Result<()> {
        let live = &self.runs[&id];
        let name = live.run.spec(job).connection.clone();
        let name = name.ok_or_else(|| Error::invalid("give the `connection` to send through"))?;
        if let Target::Webhook(_) = self.target(live.team(), Some(&name)).map_err(Error::invalid)? {
            return Err(Error::invalid(format!("connection `{name}` is not a mail server")));
        }
        let connection = self.teams[live.team()].connections.get(&name);
        let defaults = &connection.ok_or_else(|| Error::not_found("connection", &name))?.with;
        let text = |key| -> Result<String> {
            let source = if with.contains_key(key) { with } else { defaults };
            // A lone template keeps its type, so a count or a list may stand here.
            let value = setting::<serde_json::Value>(source, key)?;
            Ok(value.as_ref().map(as_text).unwrap_or_default())
        };
        let to = recipients(with.get("to")).map_err(Error::invalid)?;
        if to.is_empty() && with.contains_key("to") {
            return Err(Error::invalid("`to` holds no address"));
        }
        let copies = |key: &str| {
            let all = recipients(with.get(key).filter(|it| **it != ""));
            all.map_err(|why| Error::invalid(why.replace("`to`", &format!("`{key}`"))))
        };
        let is_html = setting::<bool>(with, "html")?.unwrap_or_default();
        let mail = Mail { job, to, cc: copies("cc")?, bcc: copies("bcc")?, is_html };
        let notice = Notice {
            flow: FlowId::clone(&live.flow),
            run: Some(id),
            occasion: None,
            cause: format!("mail {id} {job} {}", self.last_alert),
            subject: text("subject")?,
            body: text("body")?,
        };
        if notice.body.len() > LONGEST_MAIL {
            return Err(Error::invalid("`body` may have at most 1 MiB"));
        }
        let mail = self.put_in_outbox(&notice, Some(&name), &notice.body, Some(mail));
        self.change_run(id, |live, _| {
            live.place(job).awaited = Some(Box::new(Awaited::Mail(mail)));
            live.run.await_event(job, format!("waits for `{name}` to accept the mail"));
        });
        Ok(())
    }

    /// The job's attempt has ended, so mail that is still unsent must stay so.
    pub(super) fn withdraw_mail(&mut self, id: i64, job: JobIndex) {
        let placement = self.runs.get(&id).and_then(|live| live.placements.get(&job));
        if let Some(&Awaited::Mail(mail)) = placement.and_then(|it| it.awaited.as_deref()) {
            self.batch().withdraw_alert(mail);
        }
    }

    pub fn record_delivery(&mut self, record: &AlertRecord) {
        self.batch().update_alert(record);
        let alert = &record.alert;
        let (Some(id), Some(&Mail { job, .. })) = (alert.run, record.mail.as_ref()) else { return };
        let is_awaited = self.runs.get(&id).is_some_and(|live| {
            job < live.run.size() && live.awaited(job) == Some(&Awaited::Mail(alert.id))
        });
        let error = alert.last_error.as_deref().unwrap_or_default();
        match alert.state {
            _ if !is_awaited => {}
            AlertState::Sent => self.finish_control(id, job, Outcome::Succeeded),
            AlertState::Pending => {
                let reason = format!("waits to send the mail again, after: {error}");
                self.change_run(id, |live, _| live.run.set_reason(job, reason));
            }
            AlertState::Failed | AlertState::Withdrawn => {
                self.finish_control(id, job, fatal(error))
            }
        }
        self.absorb();
    }
}
