//! Reads the objects of a JSON Lines file or a JSON array one at a time, in any usual encoding.

use std::io::{self, BufRead, BufReader, Read};

use serde_json::{Map, Value};

use crate::document::Problem;

const LARGEST_RECORD: usize = 16 << 20;

pub struct Record {
    /// Where it starts.
    pub line: u32,
    pub bytes: usize,
    fields: Map<String, Value>,
}

impl Record {
    /// The first of these keys that has a value. Case and stray spaces in a key do not matter.
    pub fn get(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter()
            .find_map(|key| {
                self.fields.iter().find(|(name, value)| name.trim().eq_ignore_ascii_case(key) && !value.is_null())
            })
            .map(|field| field.1)
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        at_line(self.line, message)
    }

    pub fn lacks(&self, what: &str) -> Problem {
        let keys: Vec<&str> = self.fields.keys().map(String::as_str).take(8).collect();
        self.problem(format!("this entry has no {what}; its keys are {keys:?}"))
    }
}

fn at_line(line: u32, message: impl Into<String>) -> Problem {
    Problem { line: Some(line), ..Problem::new(message) }
}

pub struct Records<'a> {
    bytes: io::Bytes<BufReader<Box<dyn Read + 'a>>>,
    line: u32,
    is_in_array: bool,
}

impl<'a> Records<'a> {
    pub fn new(mut source: impl BufRead + 'a) -> Self {
        let unmarked = match source.fill_buf() {
            Ok([1..=127, 0, ..]) => Some(encoding_rs::UTF_16LE),
            Ok([0, 1..=127, ..]) => Some(encoding_rs::UTF_16BE),
            _ => None,
        };
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(unmarked)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source);
        Self { bytes: BufReader::new(Box::new(decoded) as Box<dyn Read>).bytes(), line: 1, is_in_array: false }
    }

    fn byte(&mut self) -> Result<Option<u8>, Problem> {
        let byte = self.bytes.next().transpose().map_err(|error| Problem::new(format!("cannot read it: {error}")))?;
        self.line += u32::from(byte == Some(b'\n'));
        Ok(byte)
    }

    fn read(&mut self) -> Result<Option<Record>, Problem> {
        loop {
            match self.byte()? {
                Some(b'{') => break,
                Some(b'[') if !self.is_in_array => self.is_in_array = true,
                Some(b']') if self.is_in_array => self.is_in_array = false,
                // Byte-order marks turn up inside files that were joined together.
                Some(b' ' | b'\t' | b'\r' | b'\n' | b',' | 0xEF | 0xBB | 0xBF | 0x1A) => {}
                Some(0x1F) if self.line == 1 => return Err(Problem::new("it is compressed; unpack it first")),
                Some(_) => {
                    return Err(at_line(self.line, "expected a JSON object; give one per line, or one array of them"));
                }
                None if self.is_in_array => {
                    return Err(at_line(self.line, "the array is never closed; the file may be cut short"));
                }
                None => return Ok(None),
            }
        }
        let (line, mut json) = (self.line, vec![b'{']);
        let (mut depth, mut is_in_string, mut is_escaped) = (1, false, false);
        while depth > 0 {
            let Some(byte) = self.byte()?.filter(|&byte| !(is_in_string && byte == b'\n')) else {
                return Err(at_line(
                    line,
                    "this entry is cut short or has a line break inside a string; complete or remove it",
                ));
            };
            if json.len() == LARGEST_RECORD {
                return Err(at_line(
                    line,
                    format!("this entry is over the limit of {} MiB, or is never closed", LARGEST_RECORD >> 20),
                ));
            }
            json.push(byte);
            is_in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            depth += if is_in_string { 0 } else { i32::from(byte == b'{') - i32::from(byte == b'}') };
        }
        let text = std::str::from_utf8(&json)
            .map_err(|_| at_line(line, "this entry is not valid UTF-8; save the file as UTF-8"))?;
        let fields = serde_json::from_str(text).map_err(|error| {
            let cause = error.to_string();
            at_line(
                line + error.line() as u32 - 1,
                format!("not valid JSON: {}", cause.split(" at line ").next().unwrap_or_default()),
            )
        })?;
        Ok(Some(Record { line, bytes: json.len(), fields }))
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record, Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Vec<Value>, Problem> {
        Records::new(bytes).map(|record| Ok(record?.get(&["a"]).cloned().unwrap_or_default())).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_records() {
        let lines = "{\"a\": \"é}\\\"\\\\\"}\n{\"a\": {\"b\": 2}}\n";
        let expected = read(lines.as_bytes()).unwrap();
        assert_eq!(expected, [serde_json::json!("é}\"\\"), serde_json::json!({"b": 2})]);
        let array =
            serde_json::to_string_pretty(&expected.iter().map(|a| serde_json::json!({" A": a})).collect::<Vec<_>>())
                .unwrap();
        for text in [lines.replace('\n', "\r\n\r\n"), format!("\u{FEFF}{}", lines.trim_end()), array] {
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.into_bytes(), little, big] {
                assert_eq!(read(&bytes).unwrap(), expected);
            }
        }
    }

    #[test]
    fn a_problem_has_its_line() {
        for (bytes, line, cause) in [
            (&b"{}\n\n{\"a\": 1,}\n"[..], 3, "trailing comma"),
            (b"{}\n{\"a\": \"cut\n{}\n", 2, "cut short"),
            (b"{}\n{\"a\": \"caf\xE9\"}", 2, "UTF-8"),
            (b"prompt,tokens\n", 1, "expected a JSON object"),
            (b"[{},\n{},", 2, "never closed"),
        ] {
            let problem = read(bytes).unwrap_err();
            assert!(problem.line == Some(line) && problem.message.contains(cause), "{problem}");
        }
    }

    #[test]
    fn an_endless_entry_is_refused_in_bounded_memory() {
        let endless = BufReader::new(b"{\"a\": \"".chain(io::repeat(b'x')));
        assert!(Records::new(endless).next().unwrap().is_err_and(|problem| problem.message.contains("16 MiB")));
    }
}
