# AMD's ATOM. The flag table is that of the argument parser at commit ffdf3bb5d (August 2026).
name: atom

recognise:
  - [-m, atom.entrypoints.openai_server]
  - [-m, atom.entrypoints.openai.api_server]

# The parser takes a flag with all dashes or all underscores, but no mixture, so the table lists both.
grammar:
  equals: true
  abbreviations: true
  underscores: false

# --port is an internal one; two servers on one node need different ones.
roles:
  host: --host
  port: --server-port
  internal_ports: [--port]
  model: [--model]

gpus:
  - when: []
    count: "--tensor-parallel-size ?? 1 * --pipeline-parallel-size ?? 1 * --prefill-context-parallel-size ?? 1 * --data-parallel-size ?? 1 / nodes"

api:
  failed_finish_reasons: [unschedulable, abort]
  logprobs: false # It gives none.

# Its figures can be ten seconds old.
signals:
  path: /metrics
  series:
    kv_cache: ["atom:kv_cache_usage_ratio"]
    waiting: ["atom:requests_waiting"]
    running: ["atom:requests_running"]
    preemptions: ["atom:preemptions_total"]
    prefix_hits: ["atom:prefix_cache_cached_tokens_total"]
    prefix_queries: ["atom:prefix_cache_full_tokens_total"]
    draft_accepted: ["atom:mtp_accepted_tokens_total"]
    draft_proposed: ["atom:mtp_draft_tokens_total"]
    served: ["atom:prompt_tokens_total", "atom:generation_tokens_total"]
  kv_cache_tokens: ['block_size=(\d+), max_slots=\d+, pool_blocks=(\d+)']

quantities:
  tensor_parallel: [{value: --tensor-parallel-size}]
  pipeline_parallel: [{value: --pipeline-parallel-size}]
  data_parallel: [{value: --data-parallel-size}]
  attention_data_parallel: [{when: [--enable-dp-attention], value: "4096"}]
  expert_parallel: [{when: [--enable-expert-parallel], value: "4096"}]
  batch_limit: [{value: "--max-num-seqs ?? 512"}]
  token_budget: [{value: "--max-num-batched-tokens ?? 16384"}]
  memory_share: [{value: "--gpu-memory-utilization ?? 0.9"}]
  kv_bits: [{value: bits(--kv-cache-dtype)}]
  weight_bits: [{value: bits(--online-quant-config)}]
  prefill_only: [{when: [--kv-transfer-config.kv_role == kv_producer], value: "1"}]

# Ranks after the first serve no HTTP by themselves. The base port is otherwise chosen at random on each node.
wiring:
  - when: [--kv-transfer-config]
    env: {ATOM_HOST_IP: "{host}"}
  - when: ["nodes > 1"]
    add: [
      --data-parallel-size-local, "1", --data-parallel-rank, "{rank}", --data-parallel-master-ip, "{leader.host}",
      --data-parallel-master-port, "{leader.port}", --data-parallel-base-port, "{leader.port.base}",
    ]
    env: {ATOM_HOST_IP: "{host}"}
    unset: [ATOM_DP_RANK, ATOM_DP_RANK_LOCAL, ATOM_DP_SIZE, ATOM_DP_SIZE_LOCAL, ATOM_DP_MASTER_IP, ATOM_DP_MASTER_PORT, ATOM_DP_BASE_PORT]

refusals:
  - when: ["nodes == 1", "--data-parallel-size-local < --data-parallel-size"]
    say: >-
      this command needs further nodes for its other data-parallel ranks; remove --data-parallel-size-local,
      and write the number of nodes in the spec, like `nodes: 2`
  - when: ["nodes > 1", "--data-parallel-size ?? 1 != nodes"]
    say: ATOM spans nodes with one data-parallel rank on each; set -dp to the number of nodes, and -tp to the GPUs of one
  - when: ["nodes > 1", "--pipeline-parallel-size > 1"]
    say: ATOM keeps a pipeline on one node; remove -pp, or `nodes`

# Each GPU takes the next handshake port.
layouts:
  size: --tensor-parallel-size
  split:
    prefill:
      when: ["!--kv-transfer-config"]
      add: [--kv-transfer-config, '{"kv_connector": "mooncake", "kv_role": "kv_producer", "handshake_port": {port.handshake}}']
    decode:
      add: [--kv-transfer-config, '{"kv_connector": "mooncake", "kv_role": "kv_consumer", "handshake_port": {port.handshake}}']
    router: atomesh
    command: [atomesh, launch, --pd-disaggregation, --prefill, "{prefill.urls}", --decode, "{decode.urls}", --backend, atom]
    in_image: true

profiler:
  add: [--torch-profiler-dir, "{traces}"]
  env: {ATOM_PROFILER_RECORD_SHAPES: "1"}
probe:
  help: [--help]
  confirms: false

env_prefixes: [ATOM_, MORI_]

# Its compile cache is fixed under the home folder, and takes launches that differ in a variable for the same.
caches: [HOME]
home_caches: [.cache/atom]
caches_ignore_variables: true

failures:
  argument:
    - Error parsing size list
    - --draft-model is required when
    - --draft-model is not supported with
  kv_cache:
    - Not enough memory for KV cache
    - exceeds available KV budget
  unsupported:
    - requires expert parallelism
    - DP-attention is not supported yet
  device:
    - exceeds available GPUs

fakes_speed:
  - --load-dummy
  - --fake-eplb
  - --spec-decode-acceptance-length
  - --spec-decode-acceptance-rate
  - $ATOM_DEBUG_FORCE_SKIP_DRAFT_MODEL

advice:
  - when: [--port, "!--server-port"]
    say: ATOM's --port is an internal port, and HTTP stays on 8000. To choose the HTTP port, write --server-port.
  - when: ["!--model"]
    say: Without --model, ATOM serves Qwen/Qwen3-0.6B.
  - when: ["--kv-cache-dtype == auto"]
    say: ATOM has no KV cache type called auto. Write bf16 or fp8.
  - when: ["--max-model-len < isl + osl"]
    say: --max-model-len is shorter than the workload's requests, so they cannot run in full. Raise it.

playbook:
  # Slow choices in the command itself.
  cuda-graphs:
    relieves: [decode]
    helps: [idle]
    why: The command switches graph capture off.
    when: [--enforce-eager]
    remove: [--enforce-eager]
  graph-mode:
    helps: [idle]
    why: The command switches graph capture off.
    when: ["--cudagraph-mode == NONE"]
    remove: [--cudagraph-mode]
  full-graphs:
    helps: [idle]
    why: Piecewise graphs still launch attention from Python at every step.
    when: ["--cudagraph-mode == PIECEWISE", "!--dspark-config"]
    remove: [--cudagraph-mode]
  compilation:
    helps: [idle]
    why: Compilation levels below 3 leave out the compiled, fused model.
    when: ["--level < 3"]
    remove: [--level]
  more-sequences:
    relieves: [batch_limit]
    why: Requests beyond the limit wait in a queue.
    when: ["--max-num-seqs < concurrency", "concurrency <= 512"]
    add: [--max-num-seqs, "<concurrency>"]
  more-sequences-and-graphs:
    relieves: [batch_limit]
    helps: [idle]
    why: By default, both the running requests and the captured graphs stop at 512.
    when: ["--max-num-seqs ?? 512 < concurrency", "concurrency > 512", "!--enable-dp-attention"]
    add: [--max-num-seqs, "<concurrency>", --cudagraph-capture-sizes, "[1,2,4,8,16,32,48,64,128,256,512,<concurrency>]"]
  usual-graph-sizes:
    helps: [idle]
    why: Batches larger than the largest captured graph run without one.
    when: [--cudagraph-capture-sizes, "count(--cudagraph-capture-sizes) < 9", "concurrency > 8"]
    remove: [--cudagraph-capture-sizes]
  usual-token-budget:
    relieves: [prefill]
    why: A small token budget spreads each prompt over many steps.
    when: ["--max-num-batched-tokens < 8192"]
    remove: [--max-num-batched-tokens]
  chunked-prefill:
    why: The command makes every decode wait for whole prompts.
    when: ["--enable-chunked-prefill == false"]
    remove: [--enable-chunked-prefill]
  usual-kv-memory:
    relieves: [kv_cache]
    why: A small KV cache holds fewer requests at once and preempts them.
    when: ["--gpu-memory-utilization < 0.85"]
    remove: [--gpu-memory-utilization]
  peer-to-peer:
    helps: [collectives]
    why: The environment sends traffic between GPUs through host memory.
    when: ["gpus > 1", $NCCL_P2P_DISABLE]
    unset: [NCCL_P2P_DISABLE]

  # For conversations, in which each turn repeats the ones before it.
  prefix-caching:
    relieves: [prefill]
    why: The command switches the prefix cache off, so every turn is prefilled again from its start.
    when: [conversations, "--enable-prefix-caching == false"]
    add: [--enable-prefix-caching]
  # Changes to the defaults.
  fp8-kv-cache:
    relieves: [kv_cache]
    helps: [attention]
    why: An 8-bit KV cache holds twice the tokens and halves what attention reads; this changes numerics.
    when: ["--kv-cache-dtype != fp8"]
    add: [--kv_cache_dtype, fp8]
  mtp:
    relieves: [decode]
    why: Speculative decoding with the model's own MTP layers yields several tokens for each forward pass.
    when: [mtp, "!--method", "concurrency <= 256"]
    add: [--method, mtp, --num-speculative-tokens, "3"]
  short-mtp:
    why: Speculating one token still helps when large batches leave little compute free.
    when: [mtp, "!--method", "concurrency >= 64"]
    add: [--method, mtp, --num-speculative-tokens, "1"]
  fp8-weights:
    relieves: [decode, kv_cache]
    helps: [gemm]
    why: 8-bit weights halve what each step reads; this changes numerics.
    when: ["params_b >= 3", "!quantized", "!--online-quant-config"]
    add: [--online_quant_config, '{"global_quant_config":"ptpc_fp8","exclude_layer":["lm_head","model.embed_tokens","*.gate"]}']
  fp8-beside-experts:
    helps: [moe, gemm]
    why: Checkpoints with quantized experts often leave attention in 16 bits; this changes numerics.
    when: [moe, mla, quantized, "family != deepseek_v4", "!--online-quant-config"]
    add: [--online_quant_config, '{"global_quant_config":"ptpc_fp8","exclude_layer":["lm_head","model.embed_tokens","*.mlp.gate","*expert*"]}']
  quick-reduce:
    helps: [collectives]
    why: Large all-reduces travel as 4-bit values; this changes numerics.
    when: ["gpus > 1", "--tensor-parallel-size > 1", "!--enable-dp-attention"]
    env: {AITER_QUICK_REDUCE_QUANTIZATION: INT4}
  data-parallel-attention:
    relieves: [kv_cache]
    helps: [collectives, attention]
    why: Tensor parallelism keeps a copy of the latent KV cache on every GPU; data parallelism does not.
    when: [moe, mla, "gpus >= 4", "--tensor-parallel-size == gpus", "concurrency >= 64", "!--decode-context-parallel-size"]
    add: [--enable-dp-attention]
  two-batch-overlap:
    helps: [collectives]
    why: One half of a prompt batch computes while the other half communicates.
    when: [moe, mla, "gpus >= 4", "--tensor-parallel-size == gpus", "concurrency >= 256", "!--enable-tbo", "!--decode-context-parallel-size"]
    add: [--enable-dp-attention, --enable-tbo, prefill]
    env: {GPU_MAX_HW_QUEUES: "5"}
  expert-parallel:
    helps: [moe]
    why: Expert parallelism keeps whole experts on each GPU, which gives larger matrix products than sharding them.
    when: [moe, "gpus > 1", "concurrency >= 16"]
    add: [--enable-expert-parallel]
  fused-qk-norm-moe:
    why: One kernel normalises, rotates and caches queries and keys.
    when: ["family == qwen3_moe"]
    env: {ATOM_ENABLE_QK_NORM_ROPE_CACHE_QUANT_FUSION: "1"}
  fused-qk-norm:
    why: One kernel normalises, rotates and caches queries and keys.
    when: ["family == qwen3"]
    env: {ATOM_ENABLE_QK_NORM_ROPE_CACHE_QUANT_FUSION: "1"}
  larger-token-budget:
    relieves: [prefill]
    why: More prompt tokens in a step keep the GPU fuller.
    when: ["isl * concurrency > 16384", "--max-num-batched-tokens ?? 16384 < 32768"]
    add: [--max-num-batched-tokens, "32768"]
  smaller-token-budget:
    why: Shorter prefill steps hold running decodes up for less time.
    when: ["isl * concurrency > 16384", "osl >= 256", "--max-num-batched-tokens ?? 16384 > 8192", "--enable-chunked-prefill != false"]
    add: [--max-num-batched-tokens, "8192"]
  graph-for-this-batch:
    helps: [idle]
    why: A graph of exactly the workload's batch size avoids padding to the next one.
    when: ["concurrency > 64", "concurrency < 512", "concurrency != 128", "concurrency != 256",
           "!--cudagraph-capture-sizes", "!--enforce-eager", "!--enable-dp-attention"]
    add: [--cudagraph-capture-sizes, "[1,2,4,8,16,32,48,64,128,256,512,<concurrency>]"]
  more-kv-memory:
    relieves: [kv_cache]
    why: A larger KV cache holds more of these requests at once.
    when: ["isl + osl * concurrency >= 524288", "--gpu-memory-utilization ?? 0.9 < 0.93"]
    add: [--gpu-memory-utilization, "0.94"]
  flydsl-expert-sorting:
    helps: [moe]
    why: AITER has a second kernel for grouping tokens by expert.
    when: [moe, "arch == gfx950"]
    env: {AITER_USE_FLYDSL_MOE_SORTING: "1"}
  triton-gemm:
    helps: [gemm]
    why: On small batches, Triton's quantized matrix products can beat the default ones.
    when: [quantized, "arch == gfx950", "concurrency <= 64"]
    env: {ATOM_USE_TRITON_GEMM: "1"}
  numa-binding:
    helps: [idle]
    why: Workers that run beside their GPU's memory launch kernels sooner.
    when: ["gpus > 1"]
    env: {ATOM_NUMA_BIND: "1"}
  rccl-channels:
    helps: [collectives]
    why: More RCCL channels use more of the links between the GPUs.
    when: ["arch == gfx942", "gpus > 1"]
    env: {NCCL_MIN_NCHANNELS: "112"}

flags:
  - --help -h
  - --model VALUE
  - --served-model-name --served_model_name VALUE
  - --trust-remote-code --trust_remote_code
  - --tensor-parallel-size --tensor_parallel_size -tp N
  - --pipeline-parallel-size --pipeline_parallel_size -pp N
  - --prefill-context-parallel-size --prefill_context_parallel_size -pcp N
  - --data-parallel-size --data_parallel_size -dp N
  - --data-parallel-size-local --data_parallel_size_local N
  - --data-parallel-rank --data_parallel_rank N
  - --data-parallel-master-ip --data_parallel_master_ip VALUE
  - --data-parallel-master-port --data_parallel_master_port N
  - --data-parallel-base-port --data_parallel_base_port N
  - --decode-context-parallel-size --decode_context_parallel_size -dcp N
  - --enforce-eager --enforce_eager
  - --enable-prefix-caching --enable_prefix_caching / --no-enable-prefix-caching --no-enable_prefix_caching
  - --port N
  - --kv-cache-dtype --kv_cache_dtype VALUE
  - --index-cache-dtype --index_cache_dtype VALUE
  - --block-size --block_size N
  - --max-model-len --max_model_len N
  - --cudagraph-capture-sizes --cudagraph_capture_sizes VALUE
  - --level N
  - --cudagraph-mode --cudagraph_mode VALUE
  - --load-dummy --load_dummy [VALUE]
  - --enable-expert-parallel --enable_expert_parallel
  - --fake-eplb --fake_eplb
  - --torch-profiler-dir --torch_profiler_dir VALUE
  - --enable-dp-attention --enable_dp_attention
  - --dp-load-balance --dp_load_balance VALUE
  - --enable-tbo --enable_tbo [VALUE]
  - --all2all-backend --all2all_backend [VALUE]
  - --moe-backend --moe_backend VALUE
  - --method VALUE
  - --num-speculative-tokens --num_speculative_tokens N
  - --draft-model --draft_model VALUE
  - --spec-decode-acceptance-length --spec_decode_acceptance_length N
  - --spec-decode-acceptance-rate --spec_decode_acceptance_rate N
  - --max-num-batched-tokens --max_num_batched_tokens N
  - --long-prefill-token-threshold --long_prefill_token_threshold N
  - --attn-prefill-chunk-size --attn_prefill_chunk_size N
  - --state-checkpoint-interval-tokens --state_checkpoint_interval_tokens N
  - --enable-chunked-prefill --enable_chunked_prefill / --no-enable-chunked-prefill --no-enable_chunked_prefill
  - --max-num-seqs --max_num_seqs N
  - --gpu-memory-utilization --gpu_memory_utilization N
  - --kv-transfer-config --kv_transfer_config JSON
  - --scheduler-delay-factor --scheduler_delay_factor N
  - --mark-trace --mark_trace
  - --enable-rapidserve --enable_rapidserve
  - --disagg-prefill-max-num-seqs --disagg_prefill_max_num_seqs N
  - --disagg-constrained --disagg_constrained
  - --online-quant-config --online_quant_config JSON
  - --hf-overrides --hf_overrides JSON
  - --dspark-config --dspark_config JSON
  - --dcp-config JSON
  - --eplb-enable --enable-eplb
  - --eplb-config JSON
  - --host VALUE
  - --server-port --server_port N
  - --timeout-keep-alive --timeout_keep_alive N
  - --disable-uvicorn-access-log --disable_uvicorn_access_log
  - --chat-template --chat_template VALUE
  - --default-chat-template-kwargs --default_chat_template_kwargs JSON
  - --request-log --request_log VALUE
