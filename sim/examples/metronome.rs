//! An OpenAI-style completions server whose timing is known, against which load clients are compared.
//!
//! Usage: `metronome TTFT_MS TPOT_MS`. It prints its URL. Token k leaves TTFT + k × TPOT after its request was read.
//! It blocks on threads because an async runtime's timers are only good to a millisecond.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, process, thread};

const STACK_BYTES: usize = 64 << 10;
const WORDS: [&str; 8] = [" the", " river", " of", " quietly", ",", " measured", " a", " lap"];
const MODELS: &str = r#"{"object":"list","data":[{"id":"metronome","object":"model"}]}"#;
const EVENT_START: &str = concat!(
    r#"{"id":"cmpl-8d1f5c0b7a3e4f69b2c4d6e8f0a1b3c5","object":"text_completion","#,
    r#""created":1700000000,"model":"metronome""#
);

/// `/health` tells the peak, since a client also counts the streams that are still waiting to connect.
static OPEN_STREAMS: AtomicUsize = AtomicUsize::new(0);
static MOST_OPEN_STREAMS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy)]
struct Timing {
    ttft: Duration,
    tpot: Duration,
}

struct Request {
    method_and_path: String,
    wants_close: bool,
    body: String,
    read_at: Instant,
}

fn main() -> io::Result<()> {
    let duration = |millis: String| Duration::try_from_secs_f64(millis.parse::<f64>().ok()? / 1e3).ok();
    let [Some(ttft), Some(tpot)] = env::args().skip(1).map(duration).collect::<Vec<_>>()[..] else {
        eprintln!("usage: metronome TTFT_MS TPOT_MS");
        process::exit(2);
    };
    let listener = listener()?;
    println!("http://{}", listener.local_addr()?);
    for connection in listener.incoming() {
        let connection = connection?;
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || serve(&connection, Timing { ttft, tpot }))?;
    }
    Ok(())
}

/// std's backlog is fixed at 128, and a connection that overflows it waits for seconds. A caller that opens thousands
/// at once gives a socket with a longer one as standard input.
fn listener() -> io::Result<TcpListener> {
    let inherited = TcpListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    if inherited.local_addr().is_ok() { Ok(inherited) } else { TcpListener::bind("127.0.0.1:0") }
}

fn serve(connection: &TcpStream, timing: Timing) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut reader = BufReader::new(connection);
    while let Some(request) = read_request(&mut reader)? {
        let head = |status: &str, headers: &str| {
            let reuse = if request.wants_close { "close" } else { "keep-alive" };
            format!("HTTP/1.1 {status}\r\nconnection: {reuse}\r\n{headers}\r\n\r\n")
        };
        let send_json = |status: &str, body: &str| {
            let head = head(status, &format!("content-type: application/json\r\ncontent-length: {}", body.len()));
            { connection }.write_all((head + body).as_bytes())
        };
        match request.method_and_path.as_str() {
            "POST /v1/completions" => {
                let head = head("200 OK", "content-type: text/event-stream\r\ntransfer-encoding: chunked");
                MOST_OPEN_STREAMS.fetch_max(OPEN_STREAMS.fetch_add(1, Relaxed) + 1, Relaxed);
                let sent = stream(connection, head, &request, timing);
                OPEN_STREAMS.fetch_sub(1, Relaxed);
                sent
            }
            "GET /v1/models" => send_json("200 OK", MODELS),
            "GET /health" => send_json("200 OK", &format!(r#"{{"most_streams":{}}}"#, MOST_OPEN_STREAMS.load(Relaxed))),
            _ => send_json("404 Not Found", r#"{"detail":"Not Found"}"#),
        }?;
        if request.wants_close {
            break;
        }
    }
    Ok(())
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Request>> {
    let mut lines = reader.by_ref().lines();
    let Some(first) = lines.next().transpose()? else { return Ok(None) };
    let method_and_path = first.rsplit_once(' ').unwrap_or_default().0.to_owned();
    let (mut length, mut wants_close) = (0, false);
    for line in lines {
        match line?.to_ascii_lowercase().split_once(':') {
            Some(("content-length", value)) => length = value.trim().parse().map_err(io::Error::other)?,
            Some(("connection", value)) => wants_close = value.contains("close"),
            Some(_) => {}
            None => break,
        }
    }
    let body = io::read_to_string(reader.take(length))?;
    Ok(Some(Request { method_and_path, wants_close, body, read_at: Instant::now() }))
}

fn stream(mut connection: &TcpStream, head: String, request: &Request, timing: Timing) -> io::Result<()> {
    let (prompt_tokens, tokens) = (prompt_tokens(&request.body), max_tokens(&request.body));
    let (chunks, last_chunk) = (WORDS.map(|word| token_chunk(word, "null")), token_chunk(".", r#""length""#));
    let is_paced = !(timing.ttft + timing.tpot).is_zero();
    let mut unsent = head;
    for index in 0..tokens {
        if is_paced {
            connection.write_all(unsent.as_bytes())?;
            unsent.clear();
            // Deadlines are absolute, so that one late token does not delay the rest.
            let due = request.read_at + timing.ttft + timing.tpot * index;
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        unsent += if index + 1 == tokens { &last_chunk } else { &chunks[index as usize % chunks.len()] };
    }
    let total = prompt_tokens + tokens as usize;
    let usage = format!(r#"{{"prompt_tokens":{prompt_tokens},"total_tokens":{total},"completion_tokens":{tokens}}}"#);
    unsent += &chunk(&format!(r#"{EVENT_START},"choices":[],"usage":{usage}}}"#));
    unsent += &chunk("[DONE]");
    unsent += "0\r\n\r\n";
    connection.write_all(unsent.as_bytes())
}

/// One token, with the fields that vLLM sends.
fn token_chunk(text: &str, finish_reason: &str) -> String {
    let unused = r#""stop_reason":null,"prompt_token_ids":null,"token_ids":null"#;
    let choice = format!(r#"{{"index":0,"text":"{text}","logprobs":null,"finish_reason":{finish_reason},{unused}}}"#);
    chunk(&format!(r#"{EVENT_START},"choices":[{choice}],"usage":null}}"#))
}

/// One server-sent event in an HTTP chunk of its own.
fn chunk(data: &str) -> String {
    let event = format!("data: {data}\n\n");
    format!("{:x}\r\n{event}\r\n", event.len())
}

/// The JSON from a key's value onwards. Quotes inside a string are escaped, so a prompt's text cannot match.
fn from_value<'a>(json: &'a str, quoted_key: &str) -> &'a str {
    let value = json.split(quoted_key).skip(1).find_map(|rest| rest.trim_start().strip_prefix(':'));
    value.unwrap_or_default().trim_start()
}

fn max_tokens(body: &str) -> u32 {
    let digits = from_value(body, r#""max_tokens""#).split(|c: char| !c.is_ascii_digit()).next();
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(16)
}

/// The length of a list of token ids, or the words of a text.
fn prompt_tokens(body: &str) -> usize {
    let prompt = from_value(body, r#""prompt""#);
    if let Some((ids, _)) = prompt.strip_prefix('[').and_then(|list| list.split_once(']')) {
        return ids.split_terminator(',').count();
    }
    let unescaped = prompt.replace(r"\\", "_").replace(r#"\""#, "_").replace(r"\n", " ").replace(r"\t", " ");
    unescaped.split('"').nth(1).unwrap_or_default().split_whitespace().count()
}
