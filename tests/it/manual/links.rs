//! Checks the links of the pages, and those from code and messages to the pages.

use std::fs;
use std::path::Path;

use super::page::{Page, project_files};
use crate::support::repository;

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

/// Whether a link in the file `from` leads anywhere. Links to the web are not followed.
fn is_sound(from: &str, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let from = repository().join(from);
    let target = if file.is_empty() { from } else { from.with_file_name(file) };
    let has_anchor = |target: &Path| {
        let page = Page::parse(file, &fs::read_to_string(target).unwrap());
        page.headings.iter().any(|heading| anchor(heading) == wanted)
    };
    link.starts_with("https://") || target.exists() && (wanted.is_empty() || has_anchor(&target))
}

#[test]
fn the_links_of_the_pages_lead_somewhere() {
    let pages = Page::all();
    let links = pages.iter().flat_map(|page| page.links.iter().map(|link| (&page.name, link)));
    let broken: Vec<_> = links.filter(|(from, link)| !is_sound(from, link)).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_pages_that_code_names_exist() {
    let mut named = Vec::new();
    for file in project_files().into_iter().filter(|it| !it.ends_with(".md")) {
        let Ok(text) = fs::read_to_string(repository().join(&file)) else { continue };
        let words = text.split(|it: char| !it.is_alphanumeric() && !"/.#-".contains(it));
        let links = words.filter(|word| word.starts_with("docs/") && word.contains(".md"));
        named.extend(links.map(|link| (file.clone(), link.trim_end_matches('.').to_owned())));
    }
    let broken: Vec<_> = named.iter().filter(|(_, link)| !is_sound("README.md", link)).collect();
    assert!(!named.is_empty() && broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let pages = Page::all();
    let readme = pages.iter().find(|page| page.name == "README.md").unwrap();
    for page in pages.iter().filter(|page| page.name.starts_with("docs/")) {
        assert!(readme.links.contains(&page.name), "the README has no link to {}", page.name);
    }
}

#[test]
fn a_missing_page_or_anchor_is_found() {
    assert!(is_sound("docs/power.md", "../README.md#licence"));
    assert!(!is_sound("docs/power.md", "../README.md#license"));
    assert!(!is_sound("docs/power.md", "README.md"));
}
