//! EC2's answers as a tree. They use no attributes, and write lists as `item` elements.

use quick_xml::Reader;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};

const MAX_DEPTH: usize = 32;

#[derive(Debug, Default)]
pub(super) struct Element {
    pub name: String,
    pub text: String,
    children: Vec<Element>,
}

impl Element {
    /// `None` unless the text is a whole document.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let named = |tag: BytesStart| Self { name: tag.local_name().as_ref().to_string(), ..Self::default() };
        let mut reader = Reader::from_str(text);
        let mut open: Vec<Self> = Vec::new();
        loop {
            let closed = match (reader.read_event().ok()?, open.last_mut()) {
                (Event::Start(tag), _) => {
                    open.push(named(tag));
                    if open.len() > MAX_DEPTH {
                        return None;
                    }
                    continue;
                }
                (Event::Empty(tag), _) => named(tag),
                (Event::End(_), _) => open.pop()?,
                (Event::Eof, _) => return None,
                (event, Some(inner)) => {
                    inner.append(event)?;
                    continue;
                }
                (_, None) => continue,
            };
            match open.last_mut() {
                Some(parent) => parent.children.push(closed),
                None => return Some(closed),
            }
        }
    }

    fn append(&mut self, event: Event) -> Option<()> {
        match event {
            Event::Text(text) => self.text.push_str(&text.xml10_content()),
            Event::CData(text) => self.text.push_str(&text.xml10_content()),
            Event::GeneralRef(reference) => match reference.resolve_char_ref().ok()? {
                Some(character) => self.text.push(character),
                None => self.text.push_str(resolve_predefined_entity(&reference.xml10_content())?),
            },
            _ => {}
        }
        Some(())
    }

    /// The first element at a path of names such as `placement/availabilityZone`.
    pub(super) fn find(&self, path: &str) -> Option<&Self> {
        path.split('/').try_fold(self, |parent, name| parent.children.iter().find(|child| child.name == name))
    }

    /// The trimmed text at `path`; empty if there is none.
    pub(super) fn get(&self, path: &str) -> &str {
        self.find(path).map_or("", |element| element.text.trim())
    }

    pub(super) fn number<T: std::str::FromStr>(&self, path: &str) -> Option<T> {
        self.get(path).parse().ok()
    }

    pub(super) fn items(&self, path: &str) -> impl Iterator<Item = &Self> + use<'_> {
        self.find(path).into_iter().flat_map(|list| &list.children)
    }

    /// Whether the list of words at `path` has this one.
    pub(super) fn lists(&self, path: &str, word: &str) -> bool {
        self.items(path).any(|item| item.text.trim() == word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_unescaped_and_keeps_its_spaces() {
        let text =
            "<?xml version=\"1.0\"?>\n<a xmlns=\"x\"><b><c> 1 &amp; &#233;<![CDATA[<]]></c><d/></b></a>";
        let root = Element::parse(text).unwrap();
        assert_eq!(root.find("b/c").unwrap().text, " 1 & é<");
        assert_eq!((root.items("b").count(), root.get("b/e")), (2, ""));
    }

    #[test]
    fn only_a_whole_document_of_sane_depth_is_read() {
        let deep = "<a>".repeat(100) + &"</a>".repeat(100);
        for text in ["", "oops", "<a><b></b>", "<a></b>", "<a>&own;</a>", &deep] {
            assert!(Element::parse(text).is_none(), "{text}");
        }
    }
}
