//! Which jobs read `$JOB_PROP_FILE` or write `$JOB_OUTPUT_PROP_FILE`, going by the project's text.

use std::rc::Rc;

use millrace_flow::properties::Type;

use super::seen::Seen;
use crate::Bundle;
use crate::azkaban::job_type::Kind;
use crate::azkaban::source::Source;
use crate::files::split_path;

const INPUT: &str = "JOB_PROP_FILE";
const OUTPUT: &str = "JOB_OUTPUT_PROP_FILE";
const LARGEST_SCRIPT: u64 = 1 << 20;

/// A file of the project that mentions either variable.
pub struct Script {
    /// `None` if no property names it, so that any job may reach it through another script.
    name: Option<String>,
    text: Rc<str>,
}

pub fn scripts(bundle: &mut Bundle, source: &Source, definitions: &[String]) -> Vec<Script> {
    let is_script = |file: &&str| {
        bundle.size(file) <= Some(LARGEST_SCRIPT)
            && definitions.binary_search_by(|other| other.as_str().cmp(file)).is_err()
            && ![".properties", ".md", ".txt"].iter().any(|ending| file.ends_with(ending))
    };
    let files = Vec::from_iter(bundle.files().filter(is_script).map(str::to_owned));
    let settings =
        source.layers.iter().map(|it| &it.settings).chain(source.nodes.iter().map(|it| &it.own));
    let values = settings.flat_map(|settings| settings.values());
    let read = |file: String| {
        let text: Rc<str> = String::from_utf8_lossy(&bundle.read(&file).ok()?).into();
        let name = (text.contains(INPUT) || text.contains(OUTPUT)).then(|| split_path(&file).1)?;
        let is_named = values.clone().any(|setting| setting.value.contains(name));
        Some(Script { name: is_named.then(|| name.to_owned()), text })
    };
    files.into_iter().filter_map(read).collect()
}

#[derive(Default, Clone)]
pub struct Habits {
    pub reads: bool,
    pub writes: bool,
    /// What the job is known to run, and the conditions that read it.
    texts: Vec<Rc<str>>,
}

impl Habits {
    pub fn of(seen: &Seen<'_>, scripts: &[Script]) -> Self {
        let kind = Kind::of(seen.node);
        if matches!(kind, Kind::Noop | Kind::Embedded) {
            return Self::default();
        }
        let values = || seen.settings.values().map(|it| it.setting.value.as_str());
        let is_run = |script: &&Script| {
            script.name.as_ref().is_none_or(|name| values().any(|value| value.contains(name)))
        };
        let mut texts = Vec::from_iter(scripts.iter().filter(is_run).map(|it| it.text.clone()));
        texts.extend(values().filter(|it| it.contains(INPUT) || it.contains(OUTPUT)).map(Rc::from));
        let is_class = kind == Kind::Known(Type::JavaMethod);
        let mut habits = Self { texts, ..Self::default() };
        habits.reads = is_class || habits.mentions(INPUT);
        habits.writes = is_class || habits.mentions(OUTPUT);
        habits
    }

    /// A condition that reads the job's outputs shows that it has some, and names them.
    pub fn add_reader(&mut self, when: &Rc<str>) {
        self.writes = true;
        self.texts.push(when.clone());
    }

    /// A group passes on the outputs of its members.
    pub fn add_member(&mut self, member: &Self) {
        if member.writes {
            self.writes = true;
            self.texts.extend(member.texts.iter().cloned());
        }
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.texts.iter().any(|text| text.contains(word))
    }

    /// Whether `name` stands where a key of JSON would.
    pub fn may_output(&self, name: &str) -> bool {
        [format!("\"{name}\""), format!("\"{name}\\\""), format!("'{name}'")]
            .iter()
            .any(|key| self.mentions(key))
    }
}
