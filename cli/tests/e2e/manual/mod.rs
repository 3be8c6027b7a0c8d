//! The manual, held to the product: its links, its specs, its options, and the commands of its how-tos.

mod how_tos;
mod pages;

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

struct Page {
    path: PathBuf,
    blocks: Vec<Block>,
    links: Vec<String>,
    anchors: Vec<String>,
}

struct Block {
    language: String,
    /// From `title="NAME"` after the language: the reader saves the block under that name.
    file: Option<String>,
    text: String,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

impl Page {
    fn read(path: PathBuf) -> Self {
        let markdown = std::fs::read_to_string(&path).unwrap();
        let mut page = Self { path, blocks: Vec::new(), links: Vec::new(), anchors: Vec::new() };
        let (mut info, mut text) = (String::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string())
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                    (info, text) = (fence.into_string(), String::new())
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    language: info.split(' ').next().unwrap().to_owned(),
                    file: std::mem::take(&mut info).split('"').nth(1).map(str::to_owned),
                    text: text.clone(),
                }),
                _ => {}
            }
        }
        page
    }

    fn all_in(folders: &[&str]) -> Vec<Self> {
        let files = folders.iter().flat_map(|folder| std::fs::read_dir(root().join(folder)).unwrap());
        let paths = files.map(|file| file.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Self::read).collect()
    }

    fn all() -> Vec<Self> {
        Self::all_in(&["", "docs", "docs/how-to", "docs/reference"])
    }

    fn blocks<'a>(&'a self, language: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.language == language)
    }
}
