//! The definitions of a project, and the flows that have been made of them so far.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use millrace_flow::model::Properties;
use millrace_flow::{Flow, names};

use super::expression::Scope;
use super::paths::join;
use super::reader::Reader;
use super::xml::{self, Element};
use super::{coordinator, workflow};
use crate::files::folder_of;
use crate::import::text::{slug, unique};
use crate::places::FlowPlaces;
use crate::{Bundle, Report};

const POOL: &str = "millrace.pool";
/// A bundle repeats coordinators, and a coordinator its configuration, so output is what is limited.
const MOST_BYTES: usize = 128 << 20;
/// As in Oozie.
const DEEPEST_CHILD: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bundle,
    Coordinator,
    Workflow,
}

impl Kind {
    /// Each may name the next.
    pub const ALL: [Self; 3] = [Self::Bundle, Self::Coordinator, Self::Workflow];

    pub fn word(self) -> &'static str {
        self.default_file().trim_end_matches(".xml")
    }

    pub fn default_file(self) -> &'static str {
        ["bundle.xml", "coordinator.xml", "workflow.xml"][self as usize]
    }

    /// The file of default properties beside one.
    pub fn defaults_file(self) -> &'static str {
        ["bundle-config-default.xml", "coord-config-default.xml", "config-default.xml"]
            [self as usize]
    }

    /// The file that a path to one means.
    pub fn file_at(self, uri: &str) -> String {
        match uri.trim_end_matches('/') {
            file if file.ends_with(".xml") => file.into(),
            folder => format!("{folder}/{}", self.default_file()),
        }
    }

    /// The job property that submits one.
    pub fn property(self) -> String {
        format!("oozie.{}.application.path", ["bundle", "coord", "wf"][self as usize])
    }
}

pub struct Loaded {
    pub flow: Flow,
    pub places: FlowPlaces,
    /// For a coordinator, not the file of `places`.
    pub workflow_file: String,
}

impl Loaded {
    pub fn is_from(&self, file: &str) -> bool {
        self.places.file == file || self.workflow_file == file
    }
}

pub struct Application<'b> {
    pub bundle: &'b mut Bundle,
    pub report: Report,
    pub definitions: BTreeMap<String, Kind>,
    /// See [`super::Submission::is_whole`].
    pub is_whole: bool,
    /// The files and folders that were looked for, and not found.
    pub lacking: BTreeSet<String>,
    /// A bundle's name, and its `<kick-off-time>`.
    pub bundle_name: Option<String>,
    pub kick_off: Option<jiff::Timestamp>,
    /// See [`super::Survey::has_outputs`].
    pub has_outputs: bool,
    /// The folder of the topmost definition.
    pub root: String,
    /// Folders on HDFS, each with its copy in the project.
    pub mounts: Vec<(String, String)>,
    pub flows: Vec<Loaded>,
    /// Each file that has been read, whether or not it was sound.
    pub files: HashMap<String, Option<Rc<Element>>>,
    /// The flow that runs each sub-workflow's file.
    pub children: HashMap<String, String>,
    names: HashSet<String>,
    /// The pool of the flow whose children are being read.
    inherited_pool: Option<String>,
    depth: usize,
    spent: usize,
}

/// Files are known by their root element, since only the default ones have fixed names.
pub fn definitions(bundle: &mut Bundle, with_hidden: bool) -> BTreeMap<String, Kind> {
    let is_shown = |file: &&str| with_hidden || !file.split('/').any(|name| name.starts_with('.'));
    let files = bundle.files().filter(|file| file.ends_with(".xml")).filter(is_shown);
    let files = Vec::from_iter(files.map(str::to_owned));
    let mut kind_of = |file: &str| {
        let is_small = bundle.size(file)? <= xml::LARGEST_FILE;
        let bytes = is_small.then(|| bundle.read(file).ok()).flatten().unwrap_or_default();
        let text = xml::loosely(&bytes);
        let is_root = |kind: &Kind| {
            text.contains("uri:oozie:")
                && ["<", ":"].iter().any(|it| text.contains(&format!("{it}{}-app", kind.word())))
        };
        let by_name = |kind: &Kind| file.rsplit('/').next() == Some(kind.default_file());
        Kind::ALL.into_iter().find(is_root).or(Kind::ALL.into_iter().find(by_name))
    };
    files.into_iter().filter_map(|file| kind_of(&file).map(|kind| (file, kind))).collect()
}

/// The name of a flow for a definition that is called `written`.
pub fn flow_name(written: &str) -> String {
    let is_valid = names::check("flow", written).is_ok() && written.len() <= 120;
    if is_valid { written.into() } else { slug(written, "workflow") }
}

impl<'b> Application<'b> {
    pub fn new(bundle: &'b mut Bundle, is_whole: bool) -> Self {
        let definitions = definitions(bundle, is_whole);
        let topmost = definitions.keys().min_by_key(|file| file.matches('/').count());
        Self {
            root: folder_of(topmost.map_or("", String::as_str)).into(),
            bundle,
            definitions,
            is_whole,
            lacking: BTreeSet::new(),
            bundle_name: None,
            kick_off: None,
            has_outputs: false,
            report: Report::default(),
            mounts: Vec::new(),
            flows: Vec::new(),
            files: HashMap::new(),
            children: HashMap::new(),
            names: HashSet::new(),
            inherited_pool: None,
            depth: 0,
            spent: 0,
        }
    }

    pub fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.spent += bytes;
        if self.spent > MOST_BYTES {
            return Err(format!("the project grows past {} MiB; split it", MOST_BYTES >> 20));
        }
        Ok(())
    }

    pub fn read(&mut self, file: &str) -> Option<Rc<Element>> {
        let size = self.bundle.size(file).unwrap_or(0) as usize;
        if let Err(message) = self.spend(size.min(xml::LARGEST_FILE as usize)) {
            self.report.error(file, 1, message);
            return None;
        } else if !self.files.contains_key(file) {
            let root = xml::read(self.bundle, file).map_err(|it| self.report.push(it)).ok();
            let wanted = self.definitions.get(file).map(|kind| format!("{}-app", kind.word()));
            let root = root.filter(|root| match wanted.filter(|wanted| *wanted != root.name) {
                Some(wanted) => {
                    root.error(&mut self.report, format!("the root element must be <{wanted}>"));
                    false
                }
                None => true,
            });
            self.files.insert(file.into(), root.map(Rc::new));
        }
        self.files[file].clone()
    }

    /// The properties of a Hadoop configuration file, if there is one.
    pub fn defaults(&mut self, folder: &str, name: &str) -> Properties {
        let file = join(folder, name);
        let root = self.bundle.size(&file).and_then(|_| self.read(&file));
        let pair =
            |it: &Element| Some((it.child("name")?.text.clone(), it.child("value")?.text.clone()));
        root.iter().flat_map(|root| root.all("property")).filter_map(pair).collect()
    }

    /// An empty flow, with a name that is like `wanted` and not taken.
    pub fn claim(&mut self, wanted: &str, root: &Element) -> Loaded {
        let mut loaded = workflow::empty_flow(unique(&flow_name(wanted), &mut self.names), root);
        // Oozie's clients know it by that name.
        loaded.flow.description = self.is_whole.then(|| wanted.into());
        loaded
    }

    pub fn keep(&mut self, loaded: Loaded) -> String {
        let name = loaded.flow.name.clone();
        self.flows.push(loaded);
        name
    }

    pub fn pool(&mut self, scope: &Scope, root: &Element) -> Option<String> {
        let pool = scope.property(POOL).or_else(|| self.inherited_pool.clone())?;
        let checked = names::check_pool(&pool);
        checked.map_err(|it| root.error(&mut self.report, format!("`{POOL}`: {it}"))).ok()?;
        Some(pool)
    }

    /// Makes the flows of a definition that is submitted with these properties.
    pub fn submit(&mut self, file: &str, given: &Properties) -> Vec<String> {
        let Some(root) = self.read(file) else { return Vec::new() };
        match self.definitions[file] {
            Kind::Bundle => coordinator::load_bundle(self, &root, given),
            Kind::Coordinator => vec![coordinator::load(self, &root, given, None)],
            Kind::Workflow => {
                let scope = Scope { known: given.clone(), ..Scope::default() };
                vec![self.workflow(&root, scope, given)]
            }
        }
    }

    /// The flow of a sub-workflow, made for its first caller. Each run gets its own properties.
    pub fn child_flow(&mut self, file: &str, scope: Scope, caller: &Scope) -> Option<String> {
        if let Some(name) = self.children.get(file) {
            return Some(name.clone());
        }
        let root = self.read(file)?;
        if self.depth == DEEPEST_CHILD {
            root.error(&mut self.report, format!("sub-workflows may be {DEEPEST_CHILD} deep"));
            return None;
        }
        let pool = self.pool(caller, &root);
        let outer = std::mem::replace(&mut self.inherited_pool, pool);
        self.depth += 1;
        let name = self.workflow(&root, scope, &Properties::new());
        (self.depth, self.inherited_pool) = (self.depth - 1, outer);
        Some(name)
    }

    fn workflow(&mut self, root: &Element, scope: Scope, given: &Properties) -> String {
        let mut reader = Reader::new(self, scope, &root.file);
        let name = reader.name_of(root);
        let mut loaded = reader.app.claim(&name, root);
        if reader.app.depth > 0 {
            // It may call itself.
            reader.app.children.insert(root.file.to_string(), loaded.flow.name.clone());
        }
        workflow::add(&mut reader, root, given, &mut loaded);
        self.keep(loaded)
    }
}
