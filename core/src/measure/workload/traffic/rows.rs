//! Reads a table of requests, as spreadsheets save it, into the objects that JSON would give.

use std::io::{self, Cursor, Read};

use csv::{ReaderBuilder, StringRecord, Trim};
use serde_json::{Map, Value};

use super::keys::{KeyRole, LABELS, squeezed};
use super::records::{JsonObject, JsonObjects, LARGEST_OBJECT, at_line, decoded};
use crate::base::document::Problem;
use crate::base::text::NOT_UTF8;

/// The header must be among this many bytes.
const START_BYTES: u64 = 64 << 10;

type Records<'a> = Box<dyn Iterator<Item = Result<JsonObject, Problem>> + 'a>;

/// The entries of a file of either kind.
pub(super) fn records<'a>(source: impl Read + 'a) -> Result<Records<'a>, Problem> {
    let (mut text, mut start) = (decoded(source), Vec::new());
    text.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(|error| error.to_string())?;
    let is_json = matches!(start.trim_ascii_start().first(), None | Some(b'{' | b'[' | 0x1F)) || start.contains(&0);
    if is_json {
        return Ok(Box::new(JsonObjects::new(Cursor::new(start).chain(text))));
    }
    let Some((separator, line)) = find_header(&start) else {
        bail!(
            "it is neither JSON nor a table with a column that warmlap knows; in a CSV file, name the column of \
             prompts `prompt`, or the column of their lengths `input_length`"
        );
    };
    Ok(Box::new(rows(Cursor::new(start).chain(text), separator, line)))
}

fn table<R: Read>(text: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).trim(Trim::Headers).from_reader(text)
}

/// The separator that gives the most known columns, and the number of that row. Titles may stand above it.
fn find_header(start: &[u8]) -> Option<(u8, usize)> {
    let found = b"|\t;,".iter().filter_map(|&separator| {
        table(start, separator).into_byte_records().map_while(Result::ok).enumerate().find_map(|(number, row)| {
            let roles = Vec::from_iter(row.iter().map(|cell| KeyRole::of(&String::from_utf8_lossy(cell))));
            let known = roles.iter().filter(|&&role| role != KeyRole::Unknown).count();
            roles.iter().any(|role| role.is_input()).then_some((known, separator, number))
        })
    });
    found.max_by_key(|(known, ..)| *known).map(|(_, separator, number)| (separator, number))
}

fn rows<'a>(
    text: impl Read + 'a,
    separator: u8,
    header_row: usize,
) -> impl Iterator<Item = Result<JsonObject, Problem>> {
    let (mut reader, mut row) = (table(text.take(u64::MAX), separator), StringRecord::new());
    let all = std::iter::from_fn(move || {
        // A quote that is never closed would take in the rest of the file.
        reader.get_mut().set_limit(LARGEST_OBJECT);
        let read = reader.read_record(&mut row);
        let line = row.position().map_or(0, |position| position.line() as u32);
        Some(match read {
            _ if reader.get_ref().limit() == 0 => Err(at_line(line, "this row is over 16 MiB; close its quotes")),
            Ok(has_row) => Ok((line, has_row.then(|| row.clone())?)),
            Err(error) if error.is_io_error() => Err(at_line(line, io::Error::from(error).to_string())),
            Err(_) => Err(at_line(line, NOT_UTF8)),
        })
    });
    let mut header: Option<StringRecord> = None;
    all.skip(header_row).filter_map(move |row| match (row, &header) {
        (Err(problem), _) => Some(Err(problem)),
        (Ok((_, row)), None) => {
            header = Some(row);
            None
        }
        // Files that were joined repeat their header.
        (Ok((_, row)), Some(header)) if row == *header || row.iter().all(|cell| cell.trim().is_empty()) => None,
        (Ok((line, row)), Some(header)) => Some(object(header, &row, line, separator)),
    })
}

fn object(header: &StringRecord, row: &StringRecord, line: u32, separator: u8) -> Result<JsonObject, Problem> {
    if row.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
        return Err(at_line(
            line,
            "this row has more cells than the header; put quotes round a cell that has a separator",
        ));
    }
    let has_text = header.iter().map(KeyRole::of).any(|role| role.is_input() && role != KeyRole::InputTokens);
    let mut fields = Map::new();
    for (name, cell) in header.iter().zip(row).filter(|(_, cell)| !cell.trim().is_empty()) {
        let (name, role) = (name.trim(), KeyRole::of(name));
        let is_decimal = separator == b';' && cell.trim().replacen(',', "", 1).bytes().all(|it| it.is_ascii_digit());
        let value = match role {
            // In a trace this names the service that was recorded, and no adapter.
            KeyRole::Field if !has_text && squeezed(name) == "model" => continue,
            KeyRole::Prompt | KeyRole::System | KeyRole::Reply | KeyRole::Session => cell.into(),
            _ if is_decimal && cell.contains(',') => {
                serde_json::from_str(&cell.replace(',', ".")).unwrap_or(cell.into())
            }
            _ => serde_json::from_str(cell).unwrap_or_else(|_| Value::from(cell.trim())),
        };
        // A table's own columns are notes on its rows, and would be taken for an engine's fields.
        let place = match role {
            KeyRole::Unknown => fields.entry(LABELS).or_insert(Map::new().into()).as_object_mut(),
            _ => Some(&mut fields),
        };
        if place.and_then(|place| place.insert(name.to_owned(), value)).is_some() && !name.is_empty() {
            return Err(at_line(line, format!("the header has two columns called `{name}`; remove one")));
        }
    }
    // The row is then left out and counted, as a line of JSON with an empty prompt is.
    if has_text && !fields.keys().any(|name| KeyRole::of(name).is_input()) {
        fields.insert("prompt".to_owned(), "".into());
    }
    Ok(JsonObject { line, fields })
}
