//! Takes an HTTP/1.1 response apart as it arrives, wherever its reads split.

use std::io;

const LARGEST_HEAD: usize = 64 << 10;

#[derive(Default)]
pub struct Response {
    status: u16,
    pub keeps_alive: bool,
    state: State,
}

enum State {
    Head(Vec<u8>),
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

impl Default for State {
    fn default() -> Self {
        Self::Head(Vec::new())
    }
}

const NEXT_CHUNK: State = State::ChunkSize { size: None, is_past_digits: false };

fn malformed(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the answer is not HTTP/1.1 ({what})"))
}

impl Response {
    pub fn is_complete(&self) -> bool {
        matches!(self.state, State::Sized(0))
    }

    /// Gives `take` the status and each piece of the body in `data`.
    pub fn feed(&mut self, mut data: &[u8], take: &mut impl FnMut(u16, &[u8])) -> io::Result<()> {
        while let [byte, rest @ ..] = data {
            match &mut self.state {
                State::Sized(0) => break,
                State::Head(head) => {
                    let before = head.len();
                    head.extend_from_slice(data);
                    let Some((length, after_head)) = parse_head(head)? else { break };
                    (*self, data) = (after_head, &data[length - before..]);
                    if self.status >= 200 {
                        take(self.status, &[]);
                    }
                }
                State::UntilClose => take(self.status, std::mem::take(&mut data)),
                State::Sized(left) | State::Chunk(left) => {
                    let (piece, rest) = data.split_at(data.len().min(usize::try_from(*left).unwrap_or(usize::MAX)));
                    *left -= piece.len() as u64;
                    data = rest;
                    take(self.status, piece);
                    if matches!(self.state, State::Chunk(0)) {
                        self.state = NEXT_CHUNK;
                    }
                }
                State::ChunkSize { size, is_past_digits } => {
                    data = rest;
                    match (char::from(*byte).to_digit(16).filter(|_| !*is_past_digits), *size) {
                        (Some(digit), so_far) => {
                            let shifted =
                                so_far.unwrap_or(0).checked_mul(16).ok_or_else(|| malformed("a chunk is too large"))?;
                            *size = Some(shifted + u64::from(digit));
                        }
                        (None, Some(0)) if *byte == b'\n' => self.state = State::Trailers { is_line_empty: true },
                        (None, Some(size)) if *byte == b'\n' => self.state = State::Chunk(size),
                        (None, Some(_)) => *is_past_digits = true,
                        (None, None) if b"\r\n".contains(byte) => {}
                        (None, None) => return Err(malformed("a chunk has no size")),
                    }
                }
                State::Trailers { is_line_empty } => {
                    data = rest;
                    match byte {
                        b'\n' if *is_line_empty => self.state = State::Sized(0),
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
        let when = match self.state {
            State::UntilClose | State::Sized(0) | State::Trailers { .. } => return Ok(()),
            State::Head(_) => "without an answer",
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
        return if bytes.len() > LARGEST_HEAD { Err(malformed("its head is too large")) } else { Ok(None) };
    };
    let status = head.code.unwrap_or_default();
    let header = |name: &str| {
        head.headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name))
            .map(|h| String::from_utf8_lossy(h.value))
    };
    let body = match (header("transfer-encoding"), header("content-length")) {
        _ if status < 200 => State::default(),
        (Some(encoding), _) if encoding.to_ascii_lowercase().contains("chunked") => NEXT_CHUNK,
        (_, Some(length)) => State::Sized(length.trim().parse().map_err(malformed)?),
        _ => State::UntilClose,
    };
    let will_close = header("connection").is_some_and(|value| value.to_ascii_lowercase().contains("close"));
    let keeps_alive = head.version == Some(1) && !will_close && !matches!(body, State::UntilClose);
    Ok(Some((length, Response { status, keeps_alive, state: body })))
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
