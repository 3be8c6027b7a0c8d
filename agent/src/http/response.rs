//! Takes an HTTP/1.1 response apart as it arrives, wherever its reads split.

use std::io;

const LARGEST_HEAD: usize = 64 << 10;

#[derive(Default)]
pub struct Response {
    status: u16,
    pub keeps_alive: bool,
    position: Position,
    head: Vec<u8>,
}

#[derive(Default)]
enum Position {
    #[default]
    Head,
    UntilClose,
    Sized(u64),
    /// In the line that gives a chunk's size, which follows the line end of the chunk before.
    ChunkSize {
        size: Option<u64>,
        is_past_digits: bool,
    },
    Chunk(u64),
    /// After the last chunk, until an empty line.
    Trailers {
        is_line_empty: bool,
    },
}

const NEXT_CHUNK: Position = Position::ChunkSize { size: None, is_past_digits: false };

fn malformed(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the answer is not HTTP/1.1 ({what})"))
}

impl Response {
    pub fn is_complete(&self) -> bool {
        matches!(self.position, Position::Sized(0))
    }

    /// Gives `take` the status and each piece of the body in `data`.
    pub fn feed(&mut self, mut data: &[u8], take: &mut impl FnMut(u16, &[u8])) -> io::Result<()> {
        while let [byte, rest @ ..] = data {
            match &mut self.position {
                Position::Sized(0) => break,
                Position::Head => {
                    let before = self.head.len();
                    self.head.extend_from_slice(data);
                    let Some((length, after_head)) = parse_head(&self.head)? else { break };
                    (*self, data) = (after_head, &data[length - before..]);
                    if self.status >= 200 {
                        take(self.status, &[]);
                    }
                }
                Position::UntilClose => take(self.status, std::mem::take(&mut data)),
                Position::Sized(left) | Position::Chunk(left) => {
                    let (piece, rest) = data.split_at(data.len().min(usize::try_from(*left).unwrap_or(usize::MAX)));
                    *left -= piece.len() as u64;
                    data = rest;
                    take(self.status, piece);
                    if matches!(self.position, Position::Chunk(0)) {
                        self.position = NEXT_CHUNK;
                    }
                }
                Position::ChunkSize { size, is_past_digits } => {
                    data = rest;
                    match (char::from(*byte).to_digit(16).filter(|_| !*is_past_digits), *size) {
                        (Some(digit), so_far) => {
                            let shifted =
                                so_far.unwrap_or(0).checked_mul(16).ok_or_else(|| malformed("a chunk is too large"))?;
                            *size = Some(shifted + u64::from(digit));
                        }
                        (None, Some(0)) if *byte == b'\n' => self.position = Position::Trailers { is_line_empty: true },
                        (None, Some(size)) if *byte == b'\n' => self.position = Position::Chunk(size),
                        (None, Some(_)) => *is_past_digits = true,
                        (None, None) if b"\r\n".contains(byte) => {}
                        (None, None) => return Err(malformed("a chunk has no size")),
                    }
                }
                Position::Trailers { is_line_empty } => {
                    data = rest;
                    match byte {
                        b'\n' if *is_line_empty => self.position = Position::Sized(0),
                        b'\r' => {}
                        _ => *is_line_empty = *byte == b'\n',
                    }
                }
            }
        }
        Ok(())
    }

    /// The connection has closed.
    pub fn end(&self) -> io::Result<()> {
        let when = match self.position {
            Position::UntilClose | Position::Sized(0) | Position::Trailers { .. } => return Ok(()),
            Position::Head => "without an answer",
            _ => "in the middle of its answer",
        };
        Err(io::Error::new(io::ErrorKind::UnexpectedEof, format!("the server closed the connection {when}")))
    }
}

/// The head's length and the response after it, once it is complete.
fn parse_head(bytes: &[u8]) -> io::Result<Option<(usize, Response)>> {
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = head.parse(bytes).map_err(malformed)? else {
        return if bytes.len() > LARGEST_HEAD { Err(malformed("its headers are too large")) } else { Ok(None) };
    };
    let status = head.code.unwrap_or_default();
    let header = |name: &str| {
        let found = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        found.map(|header| String::from_utf8_lossy(header.value).to_ascii_lowercase())
    };
    let body = match (header("transfer-encoding"), header("content-length")) {
        _ if status < 200 => Position::Head,
        (Some(encoding), _) if encoding.contains("chunked") => NEXT_CHUNK,
        (_, Some(length)) => Position::Sized(length.trim().parse().map_err(malformed)?),
        _ => Position::UntilClose,
    };
    let will_close = header("connection").is_some_and(|value| value.contains("close"));
    let keeps_alive = head.version == Some(1) && !will_close && !matches!(body, Position::UntilClose);
    Ok(Some((length, Response { status, keeps_alive, position: body, head: Vec::new() })))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(wire: &str, read_size: usize) -> io::Result<(u16, String)> {
        let (mut response, mut status, mut body) = (Response::default(), 0, Vec::new());
        let mut take = |code, data: &[u8]| {
            status = code;
            body.extend_from_slice(data);
        };
        wire.as_bytes().chunks(read_size).try_for_each(|data| response.feed(data, &mut take))?;
        response.end()?;
        assert_eq!(response.is_complete(), response.keeps_alive);
        Ok((status, String::from_utf8(body).unwrap()))
    }

    #[test]
    fn every_framing_gives_the_same_body_at_every_read_size() {
        for wire in [
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3;ext=a\r\nab\n\r\nB\r\n0\r\n\r\n通义\r\n0\r\n\r\n",
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 14\r\n\r\nab\n0\r\n\r\n通义ignored",
            "HTTP/1.0 200 OK\r\n\r\nab\n0\r\n\r\n通义",
        ] {
            for read_size in 1..=wire.len() {
                assert_eq!(
                    read(wire, read_size).unwrap(),
                    (200, "ab\n0\r\n\r\n通义".to_owned()),
                    "{wire:?} by {read_size}"
                );
            }
        }
    }

    #[test]
    fn a_cut_or_foreign_answer_is_an_error() {
        for wire in
            ["HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n", "HTTP/1.1 200", "SSH-2.0-OpenSSH\r\n"]
        {
            assert!(read(wire, 7).is_err(), "{wire:?}");
        }
    }
}
