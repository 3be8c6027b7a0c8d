//! The dashboard: plain files that need no build and no network. A debug build reads them from `assets/` as they are.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

pub struct Asset {
    pub media_type: &'static str,
    pub content: Cow<'static, [u8]>,
    pub digest: [u8; 32],
}

pub fn asset(path: &str) -> Option<Asset> {
    let media_type = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Assets::iter().any(|known| known == path).then_some(())?;
    Assets::get(path).map(|file| Asset { media_type, digest: file.metadata.sha256_hash(), content: file.data })
}

fn text(path: &str) -> String {
    asset(path).map(|asset| String::from_utf8_lossy(&asset.content).into_owned()).unwrap_or_default()
}

/// One file that shows a report with the dashboard's own code, and can load nothing.
pub fn standalone(report: &Value) -> String {
    // A module in a data URL has no neighbours, so the import map names each.
    let modules = Assets::iter().filter_map(|path| {
        let source = BASE64_STANDARD.encode(text(&path).replace("from './", "from 'warmlap/"));
        Some((format!("warmlap/{}", path.strip_prefix("js/")?), format!("data:text/javascript;base64,{source}").into()))
    });
    let imports = json!({"imports": modules.collect::<Map<String, Value>>()});
    // Without a `<`, no text of the report can end its element.
    let (report, style) = (report.to_string().replace('<', "\\u003c"), text("style.css"));
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'">
<title>warmlap report</title>
<style>{style}</style>
<script type="importmap">{imports}</script>
<script type="application/json" id="report">{report}</script>
<script type="module">import 'warmlap/standalone.js';</script>
<noscript>This report needs JavaScript. `warmlap report --format markdown` writes one that does not.</noscript>
<main id="main"></main>
</html>
"#
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reports_text_cannot_end_its_element() {
        assert!(!super::standalone(&serde_json::json!({"name": "</script><b>"})).contains("<b>"));
    }
}
