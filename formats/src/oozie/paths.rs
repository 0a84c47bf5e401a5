//! Finds in the project what an application names by its place on HDFS.

use millrace_flow::el::path_of;

use super::application::{Application, Kind};
use super::expression::Text;
use super::reader::Reader;
use super::xml::Element;
use crate::files::folder_of;
use crate::import::text::quoted;

/// Where an application is taken to be when no property says.
const NOWHERE: &str = "/millrace/application";

pub fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '$']) || path.contains(":/")
}

pub fn join(folder: &str, path: &str) -> String {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.join("/")
}

/// A path of the project as it is seen from `folder`.
pub fn seen_from(folder: &str, path: &str) -> String {
    match path.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')) {
        _ if folder.is_empty() => path.into(),
        Some(inside) => inside.into(),
        None => "../".repeat(folder.split('/').count()) + path,
    }
}

impl Application<'_> {
    /// Notes that the folder of `file` is a copy of the one that `uri` names.
    pub fn mount(&mut self, uri: &str, file: &str) {
        let uri = if uri.ends_with(".xml") { folder_of(uri) } else { uri.trim_end_matches('/') };
        let (mut uri, mut folder) = (uri, folder_of(file));
        while is_absolute(uri) {
            if !self.mounts.iter().any(|it| it.0 == uri && it.1 == folder) {
                self.mounts.push((uri.into(), folder.into()));
            }
            if folder.is_empty() || uri.rsplit('/').next() != folder.rsplit('/').next() {
                break;
            }
            (uri, folder) = (folder_of(uri), folder_of(folder));
        }
    }

    pub fn remote_path(&mut self, file: &str) -> String {
        let folder = folder_of(file);
        if let Some((uri, _)) = self.mounts.iter().rfind(|it| it.1 == folder) {
            return uri.clone();
        }
        let uri = format!("/{}", join(NOWHERE, folder));
        self.mount(&uri, file);
        uri
    }

    /// The paths of the project that `uri` stands for, whether or not they exist.
    fn local_paths(&self, uri: &str) -> Vec<String> {
        let path = path_of(uri);
        if self.is_whole {
            return Vec::from_iter(path.starts_with('/').then(|| join("", &path)));
        }
        let inside = |(remote, folder): &(String, String)| {
            let rest = path.strip_prefix(&path_of(remote))?;
            (rest.is_empty() || rest.starts_with('/')).then(|| join(folder, rest))
        };
        self.mounts.iter().rev().filter_map(inside).collect()
    }

    /// A definition by its path or its folder's: under a known folder, else by how the path ends.
    pub fn find(&self, kind: Kind, uri: &str, folder: &str) -> Option<String> {
        let definition = |path: String| {
            let in_folder = join(&path, kind.default_file());
            [path, in_folder].into_iter().find(|it| self.definitions.get(it) == Some(&kind))
        };
        let path = path_of(uri);
        if self.is_whole {
            return definition(join(if is_absolute(uri) { "" } else { folder }, &path));
        }
        let starts = path.match_indices('/').map(|(at, _)| at + 1).chain([0]);
        // Every application has a file of the default name, so that alone identifies none.
        let endings = starts.map(|at| &path[at..]).filter(|it| *it != kind.default_file());
        let endings = endings.filter(|it| !it.is_empty()).take(64);
        let by_ending = endings.flat_map(|it| [join(folder, it), join(&self.root, it), it.into()]);
        self.local_paths(uri).into_iter().chain(by_ending).find_map(definition)
    }

    /// Any other file, in the same ways.
    pub fn find_file(&self, uri: &str, folder: &str, by_ending: bool) -> Option<String> {
        let exists = |path: &String| self.bundle.size(path).is_some();
        if !is_absolute(uri) {
            return Some(join(folder, uri)).filter(exists);
        }
        let starts = uri
            .match_indices('/')
            .map(|(at, _)| at + 1)
            .filter(|_| by_ending && !self.is_whole)
            .take(64);
        let endings =
            starts.flat_map(|at| [join(folder, &uri[at..]), join(&self.root, &uri[at..])]);
        self.local_paths(uri).into_iter().chain(endings).find(exists)
    }

    /// Notes a file or folder that is needed, and says what to do about its absence.
    pub fn lack(&mut self, uri: &str, folder: &str) -> &'static str {
        if !self.is_whole {
            return "is not in the project; copy it in";
        }
        let base = (!is_absolute(uri)).then(|| self.remote_path(&join(folder, "_")) + "/");
        self.lacking.insert(base.unwrap_or_default() + uri);
        "does not exist"
    }

    /// A workflow needs its whole folder, and the others only their files.
    pub fn lack_definition(&mut self, kind: Kind, uri: &str, folder: &str) -> String {
        let (file, what) = (kind.file_at(uri), kind.word());
        if !self.is_whole {
            let advice = "copy its folder in, under the name that it has in this path";
            return format!("the {what} {uri} is not in the project; {advice}");
        }
        let beside = folder_of(&file);
        let needed = match kind {
            Kind::Workflow => vec![beside.to_owned()],
            _ => vec![format!("{beside}/{}", kind.defaults_file()), file.clone()],
        };
        needed.iter().for_each(|uri| _ = self.lack(uri, folder));
        format!("there is no {what} at {file}")
    }
}

impl Reader<'_, '_> {
    /// The definition that an `<app-path>` names, with that path. With `or_beside`, it may be the
    /// one in this definition's own folder.
    pub fn definition(
        &mut self,
        at: &Element,
        kind: Kind,
        or_beside: bool,
    ) -> Option<(String, Text, String)> {
        let text = self.translate_quietly(at, &at.text)?;
        let uri = (self.preview(&text).map(|uri| uri.trim().to_owned()))
            .map_err(|cause| self.error(at, format!("<app-path> cannot be followed: {cause}")))
            .ok()?;
        let beside = join(&self.folder, kind.default_file());
        let or_beside = or_beside && !self.app.is_whole;
        let file = match self.app.find(kind, &uri, &self.folder) {
            Some(file) => file,
            None if or_beside && self.app.definitions.get(&beside) == Some(&kind) => {
                self.warning(at, format!("{uri} is taken to be the project's {beside}"));
                beside
            }
            None => {
                let message = self.app.lack_definition(kind, &uri, &self.folder);
                self.error(at, message);
                return None;
            }
        };
        self.app.mount(&uri, &file);
        Some((file, text, uri))
    }

    /// A file that is read with the definition.
    pub fn included(&mut self, at: &Element) -> Option<std::rc::Rc<Element>> {
        let text = self.translate_quietly(at, &at.text)?;
        let uri = self.preview(&text).unwrap_or_else(|_| at.text.clone());
        let Some(file) = self.app.find_file(&uri, &self.folder, true) else {
            let absent = self.app.lack(&uri, &self.folder);
            self.error(at, format!("<{}> {uri} {absent}", at.name));
            return None;
        };
        self.app.read(&file)
    }

    /// The path of a file that a job needs: the project's copy, as `spell` writes it, if there is
    /// one. A run whose properties lead elsewhere goes there.
    pub fn local_copy(&mut self, text: &Text, spell: impl Fn(&str) -> String) -> Option<Text> {
        let uri = self.preview(text).ok()?;
        let local = spell(&self.app.find_file(&uri, &self.folder, false)?);
        Some(if !text.uses.reads_params || uri.contains("${") {
            local.as_str().into()
        } else if local == uri {
            text.clone()
        } else {
            let (path, local, uri) = (text.expression(), quoted(&local), quoted(&uri));
            Text::of_code(format!("({local} if {path} == {uri} else {path})"), text.uses.clone())
        })
    }
}
