//! The headings and examples of `--help`. An example's lines stay under 100 characters, so that none is wrapped.

pub const WORKLOAD: &str = "Workload";
pub const ARRIVALS: &str = "Arrival rate and SLOs";
pub const PROMPTS: &str = "Prompts and replies";
pub const DATASET: &str = "Your own traffic";
pub const CONVERSATIONS: &str = "Conversations";
pub const SERVER: &str = "Connecting to a warmlap server";
pub const CONTAINERS: &str = "Containers";
pub const WEBHOOKS: &str = "Webhooks";
pub const TLS: &str = "TLS";
pub const STOPPING: &str = "When to stop";

pub const START: &str = "\
Start here:
  warmlap demo                                                 # no GPU needed
  warmlap tune --budget 8h -- vllm serve Qwen/Qwen3-32B -tp 2  # find a faster command
  warmlap report                                               # show the latest result

A session is one run of tune, compare, sweep, watch, bisect or submit.
A spec is a YAML file that describes a session: its command, workload, SLOs and budget.
`warmlap help COMMAND` shows a command's options.";

pub const TUNE: &str = "\
Examples:
  # Search for 8 hours, with 1k tokens in, 1k out and 64 requests in flight
  warmlap tune --budget 8h --isl 1k --osl 1k --concurrency 64 -- vllm serve Qwen/Qwen3-32B -tp 2

  # Tune the engine that a Compose file starts
  warmlap tune --from compose.yaml --budget 8h";

pub const COMPARE: &str = r#"Examples:
  # Is an FP8 KV cache faster, and are the answers still right?
  warmlap compare --variant "--kv-cache-dtype fp8" -- vllm serve Qwen/Qwen3-32B -tp 2

  # Test the one variant of a spec, and exit with 4 if it is a regression
  warmlap compare spec.yaml --fail-on regression"#;

pub const ONE_VARIANT: &str =
    r#"The change to test: flags to add to the command, like --variant "--kv-cache-dtype fp8""#;

pub const REPORT: &str = "\
Examples:
  # Show the latest session
  warmlap report

  # Save it as one HTML file, with charts
  warmlap report --format html > report.html";

pub const EXPORT: &str = "\
Examples:
  # Print the latest session's winner as a shell script
  warmlap export

  # After `warmlap tune --from compose.yaml`, put the winner into that file
  warmlap export --format patch | patch -p1";

pub const CHECK: &str = "\
Examples:
  # Show how a Compose file is read, and which variants a session would try
  warmlap check --from compose.yaml

  # Also check a spec's flags against the engine that is installed here
  warmlap check spec.yaml --probe";

pub const SWEEP: &str = "\
Example:
  # Measure throughput and latency with 1, 8, 64 and 256 requests in flight
  warmlap sweep --levels 1,8,64,256 --isl 1k --osl 1k -- vllm serve Qwen/Qwen3-32B -tp 2";

pub const BENCH: &str = "\
Examples:
  # Keep 64 requests in flight, with 1k tokens in and 256 out
  warmlap bench --url http://127.0.0.1:8000 --isl 1k --osl 256 --concurrency 64

  # Find the highest request rate that meets two SLOs
  warmlap bench --url http://127.0.0.1:8000 --rate auto --slo p99_ttft_ms=500,p99_tpot_ms=40";

pub const EVAL: &str = "\
Examples:
  # Ask 200 GSM8K questions, and keep the answers
  warmlap eval --url http://127.0.0.1:8000 --limit 200 --records answers.jsonl

  # Ask your own questions
  warmlap eval --url http://127.0.0.1:8000 --task custom --dataset checks.jsonl";

pub const WATCH: &str = "\
The spec writes {build} where the version goes, as in `image: vllm/vllm-openai:{build}`.

Example:
  # Add v0.11.1 to the series `nightly`, and exit with 4 if it has regressed
  warmlap watch spec.yaml --series nightly --build v0.11.1 --fail-on regression";

pub const BISECT: &str = "\
The spec writes {build} where the version goes, as in `image: vllm/vllm-openai:{build}`.

Examples:
  # Search four releases. The first is good and the last is bad
  warmlap bisect spec.yaml --builds v0.11.0,v0.11.1,v0.11.2,v0.12.0

  # Search the commits of a git range
  warmlap bisect spec.yaml --builds v0.11.0..main --repo ~/src/vllm";

pub const SERVE: &str = "\
Examples:
  # Create a token, then serve this machine only, at http://127.0.0.1:7070
  warmlap token create --role admin
  warmlap serve

  # Serve agents and users on other machines
  warmlap serve --listen 0.0.0.0:7070 --tls-cert cert.pem --tls-key key.pem";

pub const AGENT: &str = "\
Example:
  # On the warmlap server's machine, create a token
  warmlap token create --role agent > agent.token

  # Copy it to the node, and offer GPUs 4 to 7
  warmlap agent --server https://head-node:7070 --token-file agent.token --gpus 4-7";

pub const SUBMIT: &str = "\
Examples:
  # Queue a session and print its id. Set WARMLAP_TOKEN first
  warmlap submit spec.yaml --server https://head-node:7070

  # Follow it to the end, and print its report
  warmlap submit spec.yaml --server https://head-node:7070 --wait";
