//! Reads the blocks, links and headings of a Markdown page.

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::repository;

#[derive(Default)]
pub struct Page {
    /// Its path from the repository's root.
    pub name: String,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

#[derive(Default)]
pub struct Block {
    /// The line of its opening fence.
    pub line: usize,
    pub language: String,
    pub text: String,
    pub not_run: Option<String>,
    pub file: Option<String>,
    pub before: Vec<String>,
    pub varies: Vec<String>,
}

/// The project's files, by their paths from its root.
pub fn project_files() -> Vec<String> {
    fn walk(path: &Path, found: &mut Vec<String>) {
        let name = path.file_name().unwrap_or_default();
        if path.is_file() {
            found.push(path.strip_prefix(repository()).unwrap().display().to_string());
        } else if path.is_dir() && !["target", ".git", "corpus"].iter().any(|it| name == *it) {
            path.read_dir().unwrap().for_each(|entry| walk(&entry.unwrap().path(), found));
        }
    }
    let mut found = Vec::new();
    walk(repository(), &mut found);
    found.sort();
    found
}

impl Page {
    pub fn all() -> Vec<Self> {
        let read = |name: &String| fs::read_to_string(repository().join(name)).unwrap();
        let files = project_files();
        let names = files.iter().filter(|name| name.ends_with(".md"));
        names.map(|name| Self::parse(name, &read(name))).collect()
    }

    pub fn parse(name: &str, markdown: &str) -> Self {
        let mut page = Self { name: name.into(), ..Self::default() };
        let (mut block, mut text) = (Block::default(), String::new());
        for (event, span) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Html(comment) => block.mark(name, &comment),
                Event::Text(part) | Event::Code(part) => text += &part,
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    block.line = markdown[..span.start].matches('\n').count() + 1;
                    if let CodeBlockKind::Fenced(language) = kind {
                        block.language = language.into_string();
                    }
                }
                Event::End(TagEnd::CodeBlock) => {
                    block.text = text.clone();
                    page.blocks.push(std::mem::take(&mut block));
                }
                _ => {}
            }
        }
        page
    }
}

impl Block {
    fn mark(&mut self, page: &str, html: &str) {
        let comment = html.trim().strip_prefix("<!-- ").and_then(|it| it.strip_suffix(" -->"));
        match comment.and_then(|it| it.split_once(": ")) {
            Some(("not run", reason)) => self.not_run = Some(reason.into()),
            Some(("file", name)) => self.file = Some(name.into()),
            Some(("before", command)) => self.before.push(command.into()),
            Some(("varies", text)) => self.varies.push(text.into()),
            _ => panic!("{page} has the unknown mark {html}"),
        }
    }
}
