# NVIDIA's TensorRT-LLM. The flag table is that of `trtllm-serve serve` at commit 000f4ba36.
# It has no `images`: the official ones run whatever command follows.
name: trtllm

recognise:
  - [trtllm-serve, serve]
  - [trtllm-serve]

grammar:
  equals: true
  abbreviations: false
  underscores: false
  greedy_values: true
  positional: --model

roles:
  host: --host
  port: --port
  model: [--model]

# Older releases let the file beat the command and newer ones do the reverse, so a setting belongs in only one.
config:
  flag: --extra_llm_api_options
  keys:
    --free_gpu_memory_fraction: kv_cache_config.free_gpu_memory_fraction
    --kv_cache_dtype: kv_cache_config.dtype
    --hf_revision: revision
    --video_pruning_rate: multimodal_config.video_pruning_rate

gpus:
  - when: []
    count: "--tensor_parallel_size ?? 1 * --pipeline_parallel_size ?? 1 * --context_parallel_size ?? 1 / nodes"

api:
  version: {path: /version, field: version}
  failed_finish_reasons: [cancelled, timeout]
  logprobs: false # Under speculation, asking for them kills some releases.

# Its gauges are renewed when a request ends, and it counts no preemptions.
signals:
  path: /prometheus/metrics
  series:
    kv_cache: ["trtllm_kv_cache_utilization"]
    waiting: ["trtllm_num_requests_waiting"]
    running: ["trtllm_num_scheduled_requests"]
    prefix_hits: ["trtllm_kv_cache_reused_blocks_total"]
    prefix_queries: ["trtllm_kv_cache_reused_blocks_total", "trtllm_kv_cache_missed_blocks_total"]
    draft_accepted: ["trtllm_spec_decode_num_accepted_tokens_total"]
    draft_proposed: ["trtllm_spec_decode_num_draft_tokens_total"]
    served: ["trtllm_request_success_total", "trtllm_prompt_tokens_total", "trtllm_generation_tokens_total"]
  kv_cache_tokens: ['max tokens in paged KV cache \((\d+)\)']

quantities:
  tensor_parallel: [{value: --tensor_parallel_size}]
  pipeline_parallel: [{value: --pipeline_parallel_size}]
  attention_data_parallel: [{when: [--enable_attention_dp], value: "4096"}]
  expert_parallel: [{value: --moe_expert_parallel_size}]
  batch_limit: [{value: "--max_batch_size ?? 2048"}]
  limit_is_per_stage: [{value: "1"}]
  token_budget: [{value: "--max_num_tokens ?? 8192"}]
  free_memory_share: [{value: "--free_gpu_memory_fraction ?? 0.9"}]
  kv_cache_tokens: [{value: config.kv_cache_config.max_tokens}]
  kv_bits: [{value: bits(--kv_cache_dtype)}]

# These cost the host some time at every step, so no launch may go without them.
instruments:
  - config: {return_perf_metrics: true, enable_iter_perf_stats: true}

# It spans nodes through Ray. Its other way, MPI, needs a launcher that reaches every node.
wiring:
  - when: ["nodes > 1"]
    config: {orchestrator_type: ray}
    env:
      RAY_ADDRESS: "{leader}"
      RAY_AUTH_MODE: token
      RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES: "1"
      RAY_USAGE_STATS_ENABLED: "0"

refusals:
  - when: ["nodes > 1", "--tensor_parallel_size ?? 1 * --pipeline_parallel_size ?? 1 * --context_parallel_size ?? 1 / nodes * nodes != --tensor_parallel_size ?? 1 * --pipeline_parallel_size ?? 1 * --context_parallel_size ?? 1"]
    say: its GPUs cannot be divided evenly among its nodes; make --tp_size a multiple of `nodes`

# The head must be up first, or the server starts a cluster of its own. Its daemons ignore SIGTERM.
launchers:
  - when: ["nodes > 1", "rank == 0"]
    command:
      - sh
      - -c
      - >-
        setsid ray start --head --include-dashboard=false --node-ip-address="$1" --port="$2" & ray=$!;
        trap 'kill $server 2>/dev/null; kill -KILL -$ray' EXIT; trap 'exit 143' HUP INT TERM;
        wait $ray || exit; shift 2; "$@" & server=$!; wait $server
      - rank-{rank}
      - "{host}"
      - "{leader.port}"
  - when: ["rank > 0"]
    command:
      - sh
      - -c
      - until ray health-check --address="$2"; do sleep 1; done; exec ray start --block --node-ip-address="$1" --address="$2"
      - rank-{rank}
      - "{host}"
      - "{leader}"

layouts:
  size: --tensor_parallel_size
  split:
    prefill:
      when: ["!config.cache_transceiver_config"]
      config: {cache_transceiver_config.backend: NIXL, disable_overlap_scheduler: true}
    decode:
      config: {cache_transceiver_config.backend: NIXL}
    router: trtllm-disaggregated
    command: [trtllm-serve, disaggregated]
    config:
      backend: pytorch
      context_servers: {num_instances: "{prefill.replicas}", urls: ["{prefill.addresses}"]}
      generation_servers: {num_instances: "{decode.replicas}", urls: ["{decode.addresses}"]}
    in_image: true

# A bare `trtllm-serve --help` lists only subcommands. After `trtllm-serve serve`, this `serve` counts as the model.
probe:
  help: [serve, --help]
  confirms: true

env_prefixes: [TRTLLM_, TLLM_, FLASHINFER_]
setting_prefixes: [ENABLE_PERFECT_ROUTER]

failures:
  argument:
    - "Input should be "
    - Extra inputs are not permitted
    - LLM got invalid argument
    - Configuration file root must be a mapping
  out_of_memory:
    - Executor creation failed due to insufficient GPU memory
  port:
    - Failed to bind socket to
  device:
    - No GPU devices found on the node
    - "ImportError: libcuda.so.1: cannot open"
  unsupported:
    - DeepGEMM only supports Hopper

fakes_speed:
  - config.load_format == dummy
  - $TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS
  - $ENABLE_PERFECT_ROUTER

advice:
  - when: ["--max_seq_len < isl + osl"]
    say: --max_seq_len is shorter than the workload's requests, so they cannot run in full. Raise it.
  - when: ["--max_num_tokens ?? 8192 < isl", "!--enable_chunked_prefill"]
    say: Without --enable_chunked_prefill, the server refuses prompts longer than --max_num_tokens.
  - when: [$TLLM_AUTOTUNER_CACHE_PATH]
    say: With TLLM_AUTOTUNER_CACHE_PATH, every boot repeats one tuning, whose luck can pass for a gain. Leave it out while tuning.
  - when: [--grpc]
    say: With --grpc there is no HTTP server to measure. Leave it out.

# Without chunked prefill, --max_num_tokens also limits the prompt, so no idea lowers it alone.
playbook:
  # Slow choices in the command itself.
  overlap-scheduling:
    relieves: [decode]
    helps: [idle]
    why: The config makes the GPU wait while the next step is scheduled.
    when: [config.disable_overlap_scheduler]
    remove: [disable_overlap_scheduler]
  larger-batches:
    relieves: [batch_limit]
    why: Requests beyond the limit wait in a queue.
    when: ["--max_batch_size < concurrency", "!--enable_attention_dp"]
    add: [--max_batch_size, "<concurrency>"]
  usual-kv-memory:
    relieves: [kv_cache]
    why: A small KV cache holds fewer requests at once.
    when: ["--free_gpu_memory_fraction < 0.8"]
    add: [--free_gpu_memory_fraction, "0.9"]
  usual-token-budget:
    relieves: [prefill]
    why: A small token budget admits few prompts in a step.
    when: ["--max_num_tokens < 4096"]
    add: [--max_num_tokens, "8192"]
  autotuner:
    helps: [gemm]
    why: The config stops the engine from timing its kernels and picking the fastest.
    when: ["config.enable_autotuner == false"]
    remove: [enable_autotuner]
  automatic-all-reduce:
    helps: [collectives]
    why: The config rules out the fused all-reduce kernels for small messages.
    when: ["gpus > 1", "config.allreduce_strategy == NCCL"]
    remove: [allreduce_strategy]
  peer-to-peer:
    helps: [collectives]
    why: The environment sends traffic between GPUs through host memory.
    when: ["gpus > 1", $NCCL_P2P_DISABLE]
    unset: [NCCL_P2P_DISABLE]
  nvlink-reductions:
    helps: [collectives]
    why: The environment stops NCCL from reducing inside the NVLink switch.
    when: ["gpus > 1", "$NCCL_NVLS_ENABLE == 0"]
    unset: [NCCL_NVLS_ENABLE]
  asynchronous-launches:
    helps: [idle]
    why: The environment makes the host wait for every kernel.
    when: [$CUDA_LAUNCH_BLOCKING]
    unset: [CUDA_LAUNCH_BLOCKING]
  dependent-launches:
    helps: [idle]
    why: The environment stops a kernel from starting while the one before it finishes.
    when: ["arch >= 90", "$TRTLLM_ENABLE_PDL == 0"]
    env: {TRTLLM_ENABLE_PDL: "1"}

  # For conversations, in which each turn repeats the ones before it.
  block-reuse:
    relieves: [prefill]
    why: The command switches the prefix cache off, so every turn is prefilled again from its start.
    when: [conversations, "config.kv_cache_config.enable_block_reuse == false"]
    config: {kv_cache_config.enable_block_reuse: true}
  kv-offload:
    why: KV cache that does not fit on the GPUs is kept in host memory for later turns.
    when: [conversations, "!config.kv_cache_config.host_cache_size"]
    config: {kv_cache_config.host_cache_size: 34359738368}
  # Changes to the defaults.
  padded-graphs:
    relieves: [decode]
    helps: [idle]
    why: Without padding, a batch runs in a CUDA graph only when its exact size was captured.
    when: ["!config.cuda_graph_config.batch_sizes"]
    config:
      cuda_graph_config.enable_padding: true
      cuda_graph_config.max_batch_size: "<config.cuda_graph_config.max_batch_size ?? 128 max concurrency>"
  # The engine refuses a list of sizes beside a maximum that disagrees with it.
  padded-graphs-for-listed-sizes:
    helps: [idle]
    why: The listed graph sizes may miss the batches of this workload.
    when: [config.cuda_graph_config.batch_sizes]
    remove: [cuda_graph_config.batch_sizes]
    config:
      cuda_graph_config.enable_padding: true
      cuda_graph_config.max_batch_size: "<concurrency max 128>"
  mtp:
    relieves: [decode]
    why: Speculative decoding with the model's own MTP layers yields several tokens for each forward pass.
    when: [mtp, "!config.speculative_config.decoding_type", "concurrency <= 64"]
    config: {speculative_config.decoding_type: MTP, speculative_config.max_draft_len: 3}
  short-mtp:
    why: Speculating one token still helps when large batches leave little compute free.
    when: [mtp, "!config.speculative_config.decoding_type", "concurrency >= 32"]
    config: {speculative_config.decoding_type: MTP, speculative_config.max_draft_len: 1}
  fp8-kv-cache:
    relieves: [kv_cache]
    helps: [attention]
    why: An 8-bit KV cache holds twice the tokens and halves what attention reads; this changes numerics.
    when: ["arch >= 89", "--kv_cache_dtype ?? auto == auto"]
    add: [--kv_cache_dtype, fp8]
  data-parallel-attention:
    relieves: [kv_cache]
    helps: [collectives, attention]
    why: Each GPU attends to its own requests, which spares an all-reduce and copies of the KV cache.
    when: [moe, "gpus >= 4", "--tensor_parallel_size == gpus", "concurrency >= 128", "!--enable_attention_dp"]
    add: [--enable_attention_dp, --ep_size, "<gpus>"]
  tensor-parallel-attention:
    helps: [attention]
    why: With few requests, data-parallel attention leaves GPUs waiting for each other.
    when: [--enable_attention_dp, "concurrency <= 32"]
    remove: [--enable_attention_dp]
  balanced-attention-ranks:
    helps: [attention]
    why: Holding prompts back until every rank has one keeps the ranks in step.
    when: [--enable_attention_dp, "concurrency >= 128"]
    config: {attention_dp_config.enable_balance: true}
  expert-parallel:
    helps: [moe]
    why: Expert parallelism keeps whole experts on each GPU, which gives larger matrix products than sharding them.
    when: [moe, "--tensor_parallel_size > 1", "--moe_expert_parallel_size ?? 1 < --tensor_parallel_size", "concurrency >= 16"]
    add: [--ep_size, "<--tensor_parallel_size>"]
  trtllm-moe:
    helps: [moe]
    why: These expert kernels are tuned for low latency on Blackwell.
    when: [moe, quantized, "arch >= 100", "arch < 110"]
    config: {moe_config.backend: TRTLLM}
  triton-moe:
    helps: [moe]
    why: On Hopper, Triton's kernels suit this model's 4-bit experts.
    when: ["family == gpt_oss", "arch == 90"]
    config: {moe_config.backend: TRITON}
  chunked-prefill:
    why: Pieces of prompts fill each step's token budget.
    when: ["isl >= 1024", "concurrency >= 8"]
    add: [--enable_chunked_prefill]
  larger-token-budget:
    relieves: [prefill]
    why: More prompt tokens in a step keep the GPU fuller.
    when: ["isl * concurrency > 8192", "--max_num_tokens ?? 8192 < 16384"]
    add: [--max_num_tokens, "16384"]
  smaller-token-budget:
    why: Shorter prefill steps hold running decodes up for less time.
    when: ["isl * concurrency > 8192", "osl >= 256", "concurrency <= 512", "--max_num_tokens ?? 8192 > 4096"]
    add: [--max_num_tokens, "4096", --enable_chunked_prefill]
  postprocess-workers:
    helps: [idle]
    why: Separate processes turn tokens into text, so the server keeps up with the GPU.
    when: ["concurrency >= 32", "cores >= 8", "nodes == 1", "!--num_postprocess_workers"]
    add: [--num_postprocess_workers, "4"]
  fewer-stream-chunks:
    helps: [idle]
    why: Sending tokens in groups relieves the API server, at the price of a coarser stream.
    when: ["concurrency >= 32", "config.stream_interval ?? 1 < 10"]
    config: {stream_interval: 10}
  more-kv-memory:
    relieves: [kv_cache]
    why: A larger KV cache holds more of these requests at once.
    when: ["isl + osl * concurrency >= 262144", "--free_gpu_memory_fraction ?? 0.9 < 0.94"]
    add: [--free_gpu_memory_fraction, "0.95"]
  eager-admission:
    relieves: [kv_cache]
    why: By default, a request waits until the KV cache has room for its longest possible answer.
    when: ["isl + osl * concurrency >= 262144", "osl >= 1024"]
    config: {scheduler_config.capacity_scheduler_policy: MAX_UTILIZATION}

flags:
  # No such option exists: it names the bare argument.
  - --model VALUE hidden
  - --help
  - --tokenizer VALUE
  - --custom_tokenizer VALUE
  - --post_processor_hook VALUE
  - --host VALUE
  - --port N
  - --backend VALUE
  - --generation-config VALUE
  - --custom_module_dirs VALUE repeats
  - --log_level VALUE
  - --max_beam_width N
  - --max_batch_size N
  - --max_num_tokens N
  - --max_seq_len N
  - --tensor_parallel_size --tp_size N
  - --pipeline_parallel_size --pp_size N
  - --context_parallel_size --cp_size N
  - --moe_expert_parallel_size --ep_size N
  - --moe_cluster_parallel_size --cluster_size N
  - --gpus_per_node N
  - --free_gpu_memory_fraction --kv_cache_free_gpu_memory_fraction N
  - --kv_cache_dtype VALUE
  - --num_postprocess_workers N
  - --num_serve_frontends N
  - --num_input_processor_workers N
  - --num_media_load_workers N
  - --trust_remote_code
  - --hf_revision --revision VALUE
  # The longer name comes first because older releases have only that one.
  - --extra_llm_api_options --config VALUE
  - --set VALUE keyed
  - --reasoning_parser VALUE
  - --tool_parser VALUE
  - --metadata_server_config_file VALUE
  - --server_role VALUE
  - --otlp_traces_endpoint VALUE
  - --telemetry / --no-telemetry
  - --disagg_cluster_uri VALUE
  - --enable_chunked_prefill
  - --enable_attention_dp
  - --enable_locality_domains
  - --media_io_kwargs JSON
  - --video_pruning_rate N
  - --chat_template VALUE
  - --allow_request_chat_template
  - --middleware VALUE repeats
  - --grpc
  - --grpc-protocol VALUE
  - --openengine-enable-load-metrics
  - --served_model_name VALUE
  - --enable_visual_gen
  - --visual_gen_args VALUE
  - --agent_percentage N
  - --agent_types VALUE
  - --report_addr VALUE
  - --enable_sleep_mode
