//! Links between pages, and to the repository's files.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use regex::Regex;

use super::{Page, assert_none, pages, root};

/// As GitHub makes them from headings.
fn anchors(page: &Page) -> HashSet<String> {
    let mut anchors = HashSet::new();
    for heading in page.prose.lines().filter(|line| line.starts_with('#')) {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        let anchor = words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "");
        let mut names = [anchor.clone()].into_iter().chain((1..).map(|n| format!("{anchor}-{n}")));
        anchors.insert(names.find(|name| !anchors.contains(name)).unwrap());
    }
    anchors
}

/// Each as it is written, with the file that it leads to if there is one.
fn relative_links(page: &Page) -> Vec<(String, Option<PathBuf>)> {
    let link = Regex::new(r"`[^`\n]*`|\]\(([^)\s]+)\)").unwrap();
    let targets = link.captures_iter(&page.prose).filter_map(|it| Some(it.get(1)?.as_str()));
    let here = root().join(&page.path);
    Vec::from_iter(targets.filter(|target| !target.contains("://")).map(|target| {
        let file = match target.split('#').next().unwrap() {
            "" => here.clone(),
            path => here.parent().unwrap().join(path),
        };
        (target.to_owned(), file.canonicalize().ok())
    }))
}

fn file_of(page: &Page) -> PathBuf {
    root().join(&page.path).canonicalize().unwrap()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let pages = pages();
    let anchors = HashMap::<_, _>::from_iter(pages.iter().map(|it| (file_of(it), anchors(it))));
    let mut faults = Vec::new();
    for page in &pages {
        for (link, file) in relative_links(page) {
            let resolves = file.is_some_and(|file| match link.split_once('#') {
                Some((_, anchor)) => anchors.get(&file).is_some_and(|all| all.contains(anchor)),
                None => true,
            });
            faults.extend((!resolves).then(|| format!("{}: {link}", page.path.display())));
        }
    }
    assert_none(&faults);
}

#[test]
fn the_index_lists_every_page_of_the_manual() {
    let index = Page::read("docs/README.md");
    let listed = Vec::from_iter(relative_links(&index).into_iter().filter_map(|(_, file)| file));
    let manual =
        pages().into_iter().filter(|it| it.path.starts_with("docs") && it.path != index.path);
    let unlisted = manual.filter(|page| !listed.contains(&file_of(page)));
    assert_none(&Vec::from_iter(unlisted.map(|page| page.path.display().to_string())));
}
