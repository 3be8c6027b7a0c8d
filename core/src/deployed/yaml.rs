//! YAML that keeps the place of every character, and of every list and map that could be added to.

use std::collections::BTreeMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarKind, StructureStyle};
use itertools::Itertools;

use crate::base::traced::{Glyph, Notation, Opening, Quoting, Remark, SourceFiles, Spot, Token, Traced, Writing};

/// Characters and nodes, with aliases written out.
const LARGEST: usize = 1 << 20;
const DEEPEST: usize = 40;

#[derive(Clone, Debug)]
enum YamlKind {
    Null,
    Scalar(Traced),
    List(Vec<Rc<Yaml>>),
    /// Keys and values by turns.
    Map(Vec<Rc<Yaml>>),
    Alias(Rc<Yaml>),
}

#[derive(Clone, Debug)]
pub struct Yaml {
    pub spot: Spot,
    kind: YamlKind,
    /// For a scalar: whether it stands in brackets. For a list or a map: whether it has them.
    is_flow: bool,
    size: usize,
    height: usize,
}

/// Finds each character of a scalar's value in its `raw` text, which starts at byte `offset`.
fn align(value: &str, raw: &str, offset: usize, style: ScalarKind) -> Traced {
    let quoting = match style {
        ScalarKind::Plain => Some(Quoting::YamlPlain),
        ScalarKind::SingleQuoted => Some(Quoting::YamlSingle),
        ScalarKind::DoubleQuoted => Some(Quoting::YamlDouble),
        _ => None,
    };
    let mut at = usize::from(matches!(quoting, Some(Quoting::YamlSingle | Quoting::YamlDouble)));
    let glyphs = value.chars().map(|c| {
        let length = loop {
            let mut rest = raw.get(at..).unwrap_or_default().chars();
            match (rest.next(), rest.next(), quoting) {
                (Some('\\'), Some('\n' | '\r'), Some(Quoting::YamlDouble)) => at += 2,
                (Some('\\'), Some(kind), Some(Quoting::YamlDouble)) => {
                    break "xuU".find(kind).map_or(2, |it| [4, 6, 10][it]);
                }
                (Some('\''), _, Some(Quoting::YamlSingle)) => break 2,
                (Some(own), ..) if own == c || own.is_whitespace() && c.is_whitespace() => break own.len_utf8(),
                (Some(own), ..) if !c.is_whitespace() => at += own.len_utf8(),
                _ => break 0,
            }
        };
        at += length;
        let glyph = Glyph::new(c, raw.get(at - length..at).map(|_| Spot::new(0, offset + at - length..offset + at)));
        quoting.map_or(glyph.clone(), |quoting| glyph.within(quoting))
    });
    glyphs.collect::<Traced>().taken_literally()
}

/// Each document of the first file.
pub fn parse(files: &SourceFiles<'_>) -> Result<Vec<Rc<Yaml>>, Remark> {
    let (text, mut anchors, mut documents) = (&files.all[0].text, BTreeMap::<usize, Rc<Yaml>>::new(), Vec::new());
    let mut open: Vec<(Yaml, usize)> = Vec::new();
    let byte = |marker: &granit_parser::Marker| text.floor_char_boundary(marker.byte_offset().unwrap_or(0));
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let at = byte(error.marker());
            Remark::at(Spot::new(0, at..at), format!("this is not valid YAML: {}", error.info()))
        })?;
        let start = byte(&span.start);
        let raw = text[start..byte(&span.end).max(start)].trim_end();
        let (spot, is_flow) = (Spot::new(0, start..start + raw.len()), open.last().is_some_and(|(it, _)| it.is_flow));
        let leaf = |kind, size: usize, height: usize| Yaml { spot, kind, is_flow, size: size + 1, height: height + 1 };
        let mut begin = |kind, style, anchor| {
            open.push((Yaml { is_flow: style == StructureStyle::Flow, ..leaf(kind, 0, 0) }, anchor))
        };
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, .. }
                if style.kind() == ScalarKind::Plain && ["", "~", "null"].contains(&&*value) =>
            {
                (leaf(YamlKind::Null, 0, 0), anchor_id)
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                (leaf(YamlKind::Scalar(align(&value, raw, start, style.kind())), value.len(), 0), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let target = anchors
                    .get(&anchor_id)
                    .ok_or_else(|| Remark::at(spot, "this alias is within its own anchor; remove it"))?;
                (leaf(YamlKind::Alias(target.clone()), target.size, target.height), 0)
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                begin(YamlKind::List(Vec::new()), style, anchor_id);
                continue;
            }
            Event::MappingStart { style, anchor_id, .. } => {
                begin(YamlKind::Map(Vec::new()), style, anchor_id);
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } if let Some((mut node, anchor)) = open.pop() => {
                node.spot.end = if node.is_flow { spot.end.min(spot.start + 1) } else { node.spot.end };
                (node, anchor)
            }
            _ => continue,
        };
        if node.size > LARGEST || node.height + open.len() > DEEPEST {
            return Err(Remark::at(node.spot, "this is nested too deep, or its aliases expand to too much; use fewer"));
        }
        let node = Rc::new(node);
        anchors.insert(anchor, node.clone());
        match open.last_mut() {
            Some((Yaml { kind: YamlKind::List(items) | YamlKind::Map(items), spot, size, height, .. }, _)) => {
                let end = if matches!(node.kind, YamlKind::Null) { 0 } else { node.spot.end };
                (spot.end, *size, *height) = (spot.end.max(end), *size + node.size, (*height).max(node.height + 1));
                items.push(node);
            }
            _ => documents.push(node),
        }
    }
    Ok(documents)
}

impl Yaml {
    fn resolved(&self) -> &Self {
        if let YamlKind::Alias(target) = &self.kind { target.resolved() } else { self }
    }

    pub fn scalar(&self) -> Option<&Traced> {
        if let YamlKind::Scalar(text) = &self.resolved().kind { Some(text) } else { None }
    }

    /// Empty unless it is a scalar.
    pub fn text(&self) -> String {
        self.scalar().map(Traced::to_string).unwrap_or_default()
    }

    /// How Compose writes a bare `True`, `1_000`, `0x10` or `0.90` out, where that is not as it was written.
    pub fn as_typed(&self) -> Option<String> {
        let is_bare = self.scalar()?.0.first()?.written?.layers().next() == Some(Quoting::YamlPlain);
        let (text, digits) = (self.text(), self.text().replace('_', "").to_lowercase());
        let is_numeric = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
            && digits.contains(|c: char| c.is_ascii_digit());
        let whole = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)]
            .into_iter()
            .find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, radix).ok());
        // Go writes any other with an exponent, which means the same.
        let is_positional = |number: &f64| *number == 0.0 || (1e-4..1e15).contains(&number.abs());
        let number =
            whole.map(|it| it.to_string()).or_else(|| Some(digits.parse().ok().filter(is_positional)?.to_string()));
        let switch = ["true", "false"].into_iter().find(|word| text.eq_ignore_ascii_case(word));
        switch.map(str::to_owned).or(number.filter(|_| is_numeric)).filter(|typed| is_bare && *typed != text)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.resolved().kind, YamlKind::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.resolved().kind, YamlKind::Map(_))
    }

    /// Those of a list. Anything else but a null is its own only item.
    pub fn items(&self) -> Vec<&Self> {
        match &self.resolved().kind {
            YamlKind::List(items) => items.iter().map(Rc::as_ref).collect(),
            YamlKind::Null => Vec::new(),
            _ => vec![self],
        }
    }

    fn own_entries(&self) -> Vec<(&Self, &Self)> {
        let YamlKind::Map(items) = &self.resolved().kind else { return Vec::new() };
        items.iter().map(Rc::as_ref).tuples().collect()
    }

    /// With those that `<<` merges in.
    pub fn entries(&self) -> Vec<(&Self, &Self)> {
        let (merges, own): (Vec<_>, Vec<_>) = self.own_entries().into_iter().partition(|(key, _)| key.text() == "<<");
        let merged = merges.into_iter().flat_map(|(_, maps)| maps.items()).flat_map(Self::entries);
        own.into_iter().chain(merged).unique_by(|(key, _)| key.text()).collect()
    }

    /// The value at a path such as `metadata/name`, unless it is null.
    pub fn get(&self, path: &str) -> Option<&Self> {
        let found = path
            .split('/')
            .try_fold(self, |node, step| Some(node.entries().into_iter().find(|(key, _)| key.text() == step)?.1));
        found.filter(|node| !matches!(node.resolved().kind, YamlKind::Null))
    }

    pub fn text_at(&self, path: &str) -> String {
        self.get(path).map(Self::text).unwrap_or_default()
    }

    pub fn items_at(&self, path: &str) -> Vec<&Self> {
        self.get(path).map(Self::items).unwrap_or_default()
    }

    /// All of it on one line, as JSON with its aliases written out.
    pub fn flat(&self) -> String {
        match &self.resolved().kind {
            YamlKind::Scalar(text) => serde_json::Value::from(text.to_string()).to_string(),
            YamlKind::List(items) => format!("[{}]", items.iter().map(|item| item.flat()).join(", ")),
            YamlKind::Map(_) => {
                format!(
                    "{{{}}}",
                    self.entries().iter().map(|(key, it)| format!("{}: {}", key.flat(), it.flat())).join(", ")
                )
            }
            _ => "null".to_owned(),
        }
    }

    pub fn writing(&self, has_variables: bool) -> Writing {
        Writing::at(self.spot, Notation::Yaml { is_flow: self.is_flow, has_variables })
    }

    /// A scalar, once `fill` has put its variables in.
    pub fn token(&self, fill: impl FnOnce(&Traced) -> Result<Traced, Remark>) -> Result<Token, Remark> {
        let message = "this must be a string; put it in quotes if it has a `: ` or starts with a bracket";
        let text = self.scalar().ok_or_else(|| Remark::at(self.spot, message))?;
        Ok(Token::new(fill(text).map_err(|remark| remark.or_at(Some(self.spot)))?, vec![self.writing(true)]))
    }

    /// What to delete to be rid of `entry`, which is in the list or map under `key`. An empty one would be invalid.
    pub fn removal(&self, key: &str, entry: Spot) -> Vec<Writing> {
        let Some((key, all)) = self.entries().into_iter().find(|(own, _)| own.text() == key) else { return Vec::new() };
        let is_last = all.items().len() + all.own_entries().len().saturating_sub(1) == 1 && !all.resolved().is_flow;
        let whole = key.spot.through(all.spot).filter(|_| is_last);
        let notation = Notation::Yaml { is_flow: all.resolved().is_flow, has_variables: true };
        whole.into_iter().chain([entry]).map(|spot| Writing::at(spot, notation)).collect()
    }

    /// The place for a further entry of this list or map, with what goes before the entry and with its indent.
    pub fn end(&self, files: &SourceFiles<'_>) -> Option<(Opening, String)> {
        let (YamlKind::List(items) | YamlKind::Map(items)) = &self.kind else { return None };
        let notation = Notation::Yaml { is_flow: self.is_flow, has_variables: true };
        let last = items.iter().rfind(|item| !matches!(item.kind, YamlKind::Null)).map(|item| item.spot.after());
        if self.is_flow {
            let start = self.spot.start as usize + 1;
            let (spot, comma) = last.map_or((Spot::new(0, start..start), ""), |last| (last, ", "));
            return Some((Opening::new(spot, notation, [comma, ""]), String::new()));
        }
        let lead = files.lead(items.first()?.spot);
        let lead = if self.is_list() { &lead[..lead.rfind('-')? + 1] } else { lead };
        let (end, indent) = (last?.end as usize + files.rest(last?).len(), " ".repeat(lead.len()));
        let before = if self.is_list() { format!("\n{}- ", &indent[1..]) } else { format!("\n{indent}") };
        let indent = " ".repeat(before.len() - 1);
        Some((Opening::new(Spot::new(0, end..end), notation, [&before, ""]), indent))
    }

    /// The place for a further item of the list under `key`, which is made if this map lacks it.
    pub fn end_of_list(&self, key: &str, files: &SourceFiles<'_>) -> Option<(Opening, String)> {
        if let Some(list) = self.get(key) {
            return list.end(files).filter(|_| self.own_entries().iter().any(|(own, _)| own.text() == key));
        }
        let (mut opening, indent) = self.end(files)?;
        opening.before += &if self.is_flow { format!("{key}: [") } else { format!("{key}:\n{indent}  - ") };
        opening.after += if self.is_flow { "]" } else { "" };
        Some((opening, indent + "    "))
    }

    /// The place for a list under `key`, which this map lacks, on one line.
    pub fn new_list(&self, key: &str, files: &SourceFiles<'_>) -> Option<Opening> {
        let (opening, _) = self.end(files).filter(|_| self.get(key).is_none())?;
        let notation = Notation::Yaml { is_flow: true, has_variables: true };
        Some(Opening::new(opening.spot, notation, [&format!("{}{key}: [", opening.before), "]"]))
    }

    /// A rewrite that gives this map its own copy of what it has under `key` through an alias.
    pub fn own_copy(&self, key: &str, files: &SourceFiles<'_>) -> Option<Opening> {
        let (value, own) = (self.get(key)?, self.own_entries().into_iter().find(|(own, _)| own.text() == key));
        let (spot, start) = match own {
            Some((key, value)) => (key.spot.through(value.spot)?, String::new()),
            None => self.end(files).map(|(opening, _)| (opening.spot, opening.before))?,
        };
        Some(Opening::new(spot, Notation::Unquotable, [&format!("{start}{key}: {}", value.flat()), ""]))
    }
}
