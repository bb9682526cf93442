//! XML metadata as a tree of elements and attributes, within fixed limits.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::region::{Damage, MAX_NESTING, Region};

/// Xilinx's RTL hierarchy is most of its XML, and of no use to a host.
const SKIPPED: &str = "module";

#[derive(Debug, Default)]
pub(super) struct Element {
    name: String,
    attributes: Vec<(String, String)>,
    children: Vec<Element>,
}

impl Element {
    /// Returns the root element.
    pub fn parse(section: Region<'_>) -> Result<Self, Damage> {
        let text = section.text()?;
        let mut reader = Reader::from_str(&text);
        reader.config_mut().expand_empty_elements = true;
        let mut open: Vec<Self> = Vec::new();
        loop {
            let position = reader.buffer_position();
            let fault = |why| section.malformed(format_args!("XML at byte {position}: {why}"));
            match reader.read_event().map_err(fault)? {
                Event::Start(tag) if tag.name().0 == SKIPPED => {
                    reader.read_to_end(tag.name()).map_err(fault)?;
                }
                Event::Start(tag) => {
                    section.limit("levels of nesting", open.len() as u64 + 1, MAX_NESTING)?;
                    open.push(Self::from_tag(&tag).map_err(fault)?);
                }
                Event::End(_) => match (open.pop(), open.last_mut()) {
                    (Some(closed), Some(parent)) => parent.children.push(closed),
                    (root, _) => return Ok(root.unwrap_or_default()),
                },
                Event::Eof => return Err(section.malformed("the XML ends before its root does")),
                _ => {}
            }
        }
    }

    fn from_tag(tag: &BytesStart<'_>) -> quick_xml::Result<Self> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute?;
            // The vendors' tools sometimes leave an `&` unescaped in a C++ type.
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let value = value.unwrap_or_else(|_| attribute.value.clone());
            attributes.push((attribute.key.0.to_owned(), value.into_owned()));
        }
        Ok(Self { name: tag.name().0.to_owned(), attributes, children: Vec::new() })
    }

    pub fn children<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// Follows a path such as `platform/device`, taking the first match at each step.
    pub fn find<'a>(&'a self, path: &'a str) -> Option<&'a Self> {
        path.split('/').try_fold(self, |element, name| element.children(name).next())
    }

    /// An attribute's value; empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.attributes.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        Some(self.get(name).to_owned()).filter(|value| !value.is_empty())
    }

    /// An attribute in decimal or `0x` notation.
    pub fn number<T: TryFrom<u64>>(&self, name: &str) -> Option<T> {
        let text = self.get(name).trim();
        let number = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => text.parse(),
        };
        number.ok()?.try_into().ok()
    }
}
