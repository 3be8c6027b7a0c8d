# vLLM. The flag table is that of the 0.35.0 argument parser.
name: vllm

recognise:
  - [vllm, serve]
  - [-m, vllm.entrypoints.cli.main, serve]
  - [-m, vllm.entrypoints.openai.api_server]
  - [-m, vllm.entrypoints.launchers.api_server.entry]

# In any registry, and also the start of vllm-openai-rocm.
images:
  vllm-openai: [vllm, serve]

grammar:
  equals: true
  abbreviations: true
  underscores: true
  dotted_keys: true
  attached_values: true
  positional: --model

# --root-path is no path prefix: it describes a proxy, and the server still answers without it.
roles:
  host: --host
  port: --port
  model: [--model]
  api_key: --api-key

config:
  flag: --config
  two_tokens: true
  takes_any_flag: true

gpus:
  - when: [--data-parallel-size-local]
    count: "--tensor-parallel-size ?? 1 * --pipeline-parallel-size ?? 1 * --prefill-context-parallel-size ?? 1 * --data-parallel-size-local"
  - when: []
    count: "--tensor-parallel-size ?? 1 * --pipeline-parallel-size ?? 1 * --prefill-context-parallel-size ?? 1 * --data-parallel-size ?? 1 / --nnodes ?? 1"

api:
  version: {path: /version, field: version}
  tokenize: {path: /tokenize, field: prompt}
  failed_finish_reasons: [abort, error]

signals:
  path: /metrics
  series:
    kv_cache: ["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"]
    waiting: ["vllm:num_requests_waiting"]
    running: ["vllm:num_requests_running"]
    preemptions: ["vllm:num_preemptions_total"]
    prefix_hits: ["vllm:prefix_cache_hits_total"]
    prefix_queries: ["vllm:prefix_cache_queries_total"]
    draft_accepted: ["vllm:spec_decode_num_accepted_tokens_total"]
    draft_proposed: ["vllm:spec_decode_num_draft_tokens_total"]
    served: ["vllm:prompt_tokens_total", "vllm:generation_tokens_total"]
  kv_cache_tokens: ['KV cache size: ([\d,]+) tokens']

quantities:
  tensor_parallel: [{value: --tensor-parallel-size}]
  pipeline_parallel: [{value: --pipeline-parallel-size}]
  data_parallel: [{value: --data-parallel-size}]
  expert_parallel: [{when: [--enable-expert-parallel], value: "4096"}]
  batch_limit: [{value: "--max-num-seqs ?? default(--max-num-seqs)"}]
  token_budget: [{value: "--max-num-batched-tokens ?? default(--max-num-batched-tokens)"}]
  memory_share: [{value: "--gpu-memory-utilization ?? 0.92"}]
  kv_cache_bytes: [{value: --kv-cache-memory-bytes}]
  kv_cache_tokens: [{value: "--num-gpu-blocks-override * 16"}]
  kv_bits: [{value: bits(--kv-cache-dtype)}]
  offloaded_gib: [{value: --cpu-offload-gb}]
  weight_bits: [{value: bits(--quantization)}, {when: [--quantization == bitsandbytes], value: "4"}]
  prefill_only: [{when: [--kv-transfer-config.kv_role == kv_producer], value: "1"}]

spanning: {nodes: --nnodes, rank: --node-rank, rendezvous: [--master-addr, --master-port, --data-parallel-address]}

wiring:
  - when: ["nodes > 1"]
    add: [--nnodes, "{nodes}", --node-rank, "{rank}", --master-addr, "{leader.host}", --master-port, "{leader.port}"]
    env: {VLLM_HOST_IP: "{host}"}
  - when: ["nodes > 1", "--data-parallel-size > 1"]
    add: [--data-parallel-rpc-port, "{leader.port.data-parallel}"]
  - when: ["rank > 0"]
    add: [--headless]
  - when: ["rank > 0", --api-server-count]
    remove: [--api-server-count]
  # Each data-parallel rank takes the next port.
  - when: [--kv-transfer-config.kv_connector == NixlConnector]
    env: {VLLM_NIXL_SIDE_CHANNEL_HOST: "{host}", VLLM_NIXL_SIDE_CHANNEL_PORT: "{port.side-channel}"}
  - when: [--kv-transfer-config.kv_connector == MultiConnector]
    env: {VLLM_NIXL_SIDE_CHANNEL_HOST: "{host}", VLLM_NIXL_SIDE_CHANNEL_PORT: "{port.side-channel}"}
  - when: [--kv-transfer-config.kv_connector == MooncakeConnector]
    env: {VLLM_HOST_IP: "{host}", VLLM_MOONCAKE_BOOTSTRAP_PORT: "{port.bootstrap}"}

refusals:
  - when: ["nodes == 1", "--data-parallel-size-local < --data-parallel-size"]
    say: >-
      this command needs further nodes for its other data-parallel ranks; remove --data-parallel-size-local,
      and write the number of nodes in the spec, like `nodes: 2`
  - when: ["nodes > 1", --distributed-executor-backend == ray]
    say: warmlap starts no Ray cluster; remove --distributed-executor-backend, and vLLM spans the nodes by itself

layouts:
  size: --tensor-parallel-size
  split:
    prefill:
      when: ["!--kv-transfer-config"]
      add: [--kv-transfer-config, '{"kv_connector": "NixlConnector", "kv_role": "kv_producer"}']
    decode:
      add: [--kv-transfer-config, '{"kv_connector": "NixlConnector", "kv_role": "kv_consumer"}']
    router: vllm-router
    command: [vllm-router, --vllm-pd-disaggregation, --prefill, "{prefill.urls}", --decode, "{decode.urls}"]

# Plain --help lists only the groups of flags.
profiler:
  add:
    - --profiler-config
    - '{"profiler": "torch", "torch_profiler_dir": "{traces}", "torch_profiler_record_shapes": true, "torch_profiler_with_stack": false}'
probe:
  help: [--help=all]
  confirms: false

env_prefixes: [VLLM_, FLASHINFER_]

# FLASHINFER_WORKSPACE_BASE is left out because downloaded kernels live there too.
caches: [VLLM_CACHE_ROOT, VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR]
tunings: [/VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR/, /flashinfer_autotune_cache/, /rocm_segmented_attention/]

# By itself it gives up on a boot after 600 s.
job_env: {VLLM_ENGINE_READY_TIMEOUT_S: "{boot_seconds}"}

# The help gives none for these, since they go by the GPU. The A100 and the GB10 count as small.
defaults:
  --max-num-batched-tokens:
    - {when: ["vendor == none"], value: "2048"}
    - {when: ["gpu_gib >= 160"], value: "16384"}
    - {when: ["gpu_gib < 70"], value: "2048"}
    - {when: ["arch == 80"], value: "2048"}
    - {when: ["arch == 121"], value: "2048"}
    - {value: "8192"}
  --max-num-seqs:
    - {when: ["vendor == none"], value: "128"}
    - {when: ["gpu_gib >= 70", "arch != 80", "arch != 121"], value: "1024"}
    - {value: "256"}

failures:
  # Pydantic's "validation error for" line wraps errors of every class; the line after it tells them apart.
  argument:
    - "Input should be "
    - Unexpected keyword argument [type=
    - should be provided as the first positional argument
  out_of_memory:
    - is less than desired CPU memory utilization
    - is less than requested memory for kv
  gpu_busy:
    - is less than desired GPU memory utilization
    - Error in memory profiling.
  kv_cache:
    - No available memory for the cache blocks
    - larger than the available KV cache
    - exceeds available Mamba cache
  model:
    - Invalid repository ID or local directory specified
    - are not supported for now. Supported architectures
    - Cannot find any model weights with
  unsupported:
    - is smaller than max_model_len
    - must be greater than or equal to max_num_seqs
    - must be divisible by tensor parallel size
    - "is not valid for this configuration. Reason"
    - No valid attention backend found
    - no longer supports online quantization
    - Unsupported speculative method
    - VLLM_ALLOW_LONG_MAX_MODEL_LEN=1
    - requires Triton (triton-cpu)
  device:
    - Failed to infer device type
    - Inconsistent GPU visibility env vars
    - is larger than the number of available GPUs

fakes_speed:
  - --load-format == dummy
  - --speculative-config.rejection_sample_method == synthetic
  - --speculative-config.synthetic_acceptance_length
  - --speculative-config.synthetic_acceptance_rates
  - $VLLM_MOE_ROUTING_SIMULATION_STRATEGY

advice:
  - when: ["--max-model-len > 0", "--max-model-len < isl + osl"]
    say: --max-model-len is shorter than the workload's requests, so the server will refuse them. Raise it.
  - when: ["count(--device-ids)"]
    say: --device-ids picks GPUs regardless of those that the agent assigns. Leave it out.
  - when: [--uds]
    say: With --uds the server listens on no TCP port, so it cannot be measured. Leave it out.
  - when: [--headless]
    say: With --headless there is no HTTP server to measure. Leave it out.
  - when: [--grpc]
    say: With --grpc there is no HTTP server to measure. Leave it out.

playbook:
  # Slow choices in the command itself.
  cuda-graphs:
    relieves: [decode]
    helps: [idle]
    why: The command switches compilation and CUDA graphs off.
    when: [--enforce-eager]
    remove: [--enforce-eager]
  usual-optimization:
    why: Optimization levels below 2 leave out full CUDA graphs and kernel fusions.
    when: ["--optimization-level < 2"]
    remove: [--optimization-level]
  graphs-in-compilation-config:
    helps: [idle]
    why: The compilation config switches CUDA graphs off.
    when: ["vendor != none", "--compilation-config.cudagraph_mode == NONE"]
    add: [-cc.cudagraph_mode, FULL_AND_PIECEWISE]
  full-decode-graphs:
    helps: [idle]
    why: Piecewise graphs still launch attention from Python at every step.
    when: ["vendor != none", "--compilation-config.cudagraph_mode == PIECEWISE"]
    add: [-cc.cudagraph_mode, FULL_AND_PIECEWISE]
  compilation:
    helps: [idle]
    why: The compilation config switches torch.compile off.
    when: ["--compilation-config.mode == 0"]
    add: [-cc.mode, "3"]
  weights-on-gpu:
    why: Offloaded weights are copied from host memory at every step.
    when: ["vendor != none", "--cpu-offload-gb > 0"]
    remove: [--cpu-offload-gb]
  more-sequences:
    relieves: [batch_limit]
    why: Requests beyond the limit wait in a queue.
    when: ["--max-num-seqs ?? default(--max-num-seqs) * --data-parallel-size ?? 1 < concurrency"]
    add: [--max-num-seqs, "<concurrency>"]
  graphs-for-every-batch:
    helps: [idle]
    why: Batches larger than the largest captured graph run without one.
    when: ["vendor != none", "--max-cudagraph-capture-size < concurrency min 512", "!--cudagraph-capture-sizes"]
    remove: [--max-cudagraph-capture-size]
  usual-token-budget:
    relieves: [prefill]
    why: A small token budget spreads each prompt over many steps.
    when: ["--max-num-batched-tokens < 4096"]
    add: [--max-num-batched-tokens, "8192"]
  async-scheduling:
    helps: [idle]
    why: The command makes the GPU wait while the next step is scheduled.
    when: ["vendor != none", "--async-scheduling == false"]
    remove: [--async-scheduling]
  chunked-prefill:
    why: The command makes every decode wait for whole prompts.
    when: ["--enable-chunked-prefill == false"]
    remove: [--enable-chunked-prefill]
  more-kv-memory:
    relieves: [kv_cache]
    why: A small KV cache holds fewer requests at once and preempts them.
    when: ["vendor != none", "--gpu-memory-utilization < 0.88", "!--kv-cache-memory-bytes"]
    add: [--gpu-memory-utilization, "0.92"]
  most-kv-memory:
    relieves: [kv_cache]
    why: The KV cache was full, and the GPU has a little more to give it.
    when: [seen(kv_cache), "vendor != none", "--gpu-memory-utilization ?? 0.92 >= 0.88", "--gpu-memory-utilization ?? 0.92 < 0.95",
           "!--kv-cache-memory-bytes", "!--num-gpu-blocks-override"]
    add: [--gpu-memory-utilization, "0.95"]
  all-kv-blocks:
    relieves: [kv_cache]
    why: The command caps the KV cache, and it was full.
    when: [seen(kv_cache), --num-gpu-blocks-override]
    remove: [--num-gpu-blocks-override]
  more-kv-bytes:
    relieves: [kv_cache]
    why: The command fixes the size of the KV cache, and it was full.
    when: [seen(kv_cache), --kv-cache-memory-bytes]
    add: [--kv-cache-memory-bytes, "<--kv-cache-memory-bytes * 2>"]
  more-host-kv-memory:
    relieves: [kv_cache]
    why: The environment fixes the size of the KV cache, and it was full.
    when: [seen(kv_cache), $VLLM_CPU_KVCACHE_SPACE, "!--kv-cache-memory-bytes", "!--num-gpu-blocks-override"]
    env: {VLLM_CPU_KVCACHE_SPACE: "<$VLLM_CPU_KVCACHE_SPACE * 2>"}
  measured-kv-memory:
    relieves: [kv_cache]
    why: Without a fixed memory fraction, the KV cache takes all the memory that the engine measures to be free.
    when: ["vendor != none", "version >= 0.35", "--gpu-memory-utilization < 0.95", "!--kv-cache-memory-bytes",
           "--enable-extensible-kv-cache != false"]
    remove: [--gpu-memory-utilization]
  half-precision:
    relieves: [decode]
    helps: [gemm]
    why: Weights in float32 double the bytes that each step reads.
    when: ["--dtype == float32"]
    remove: [--dtype]
  custom-all-reduce:
    helps: [collectives]
    why: The command switches off the all-reduce kernel for small messages.
    when: ["gpus > 1", --disable-custom-all-reduce]
    remove: [--disable-custom-all-reduce]
  peer-to-peer:
    helps: [collectives]
    why: The environment sends traffic between GPUs through host memory.
    when: ["gpus > 1", $NCCL_P2P_DISABLE]
    unset: [NCCL_P2P_DISABLE]
  asynchronous-launches:
    helps: [idle]
    why: The environment makes the host wait for every kernel.
    when: ["vendor != none", $CUDA_LAUNCH_BLOCKING]
    unset: [CUDA_LAUNCH_BLOCKING]

  # For conversations, in which each turn repeats the ones before it.
  prefix-caching:
    relieves: [prefill]
    why: The command switches the prefix cache off, so every turn is prefilled again from its start.
    when: [conversations, "--enable-prefix-caching == false"]
    add: [--enable-prefix-caching]
  kv-offload:
    why: KV cache that does not fit on the GPUs is kept in host memory for later turns.
    when: [conversations, "vendor != none", "!mla", "has(--kv-offloading-size)", "!--kv-offloading-size", "!--kv-transfer-config"]
    add: [--enable-prefix-caching, --kv-offloading-size, "<gpus * gpu_gib / 1>"]
  # Changes to the defaults. Those for AMD repeat the AITER switch where they have no effect without it.
  aiter:
    why: AMD's tuned attention, MoE and GEMM kernels are off by default.
    when: ["vendor == amd"]
    env: {VLLM_ROCM_USE_AITER: "1"}
  mtp:
    relieves: [decode]
    why: Speculative decoding with the model's own MTP layers yields several tokens for each forward pass.
    when: [mtp, "!--speculative-config", "!--spec-method", "--pipeline-parallel-size ?? 1 == 1"]
    add: [--speculative-config, '{"method":"mtp","num_speculative_tokens":1}']
  mtp-3:
    why: Small batches leave compute free for verifying longer drafts.
    when: [mtp, "!--speculative-config", "!--spec-method", "--pipeline-parallel-size ?? 1 == 1", "concurrency <= 32"]
    add: [--speculative-config, '{"method":"mtp","num_speculative_tokens":3}']
  ngram:
    why: Repeated text is drafted by looking it up; the gain depends on the text, so confirm it with your own prompts.
    when: ["!mtp", "!--speculative-config", "!--spec-method", "--pipeline-parallel-size ?? 1 == 1", "concurrency <= 32"]
    add: [--speculative-config, '{"method":"ngram","num_speculative_tokens":3,"prompt_lookup_min":2,"prompt_lookup_max":4}']
  fp8-weights:
    relieves: [decode, kv_cache]
    helps: [gemm]
    why: 8-bit weights halve what each step reads; this changes numerics.
    when: ["vendor == nvidia", "arch >= 89", "params_b >= 3", "!quantized", "!--quantization"]
    add: [--quantization, fp8_per_tensor]
  fp8-weights-mi300:
    relieves: [decode, kv_cache]
    helps: [gemm]
    why: 8-bit weights halve what each step reads; this changes numerics.
    when: ["arch == gfx942", "params_b >= 3", "!quantized", "!--quantization"]
    add: [--quantization, fp8_per_tensor]
  fp8-weights-mi350:
    relieves: [decode, kv_cache]
    helps: [gemm]
    why: 8-bit weights halve what each step reads; this changes numerics.
    when: ["arch == gfx950", "params_b >= 3", "!quantized", "!--quantization"]
    add: [--quantization, fp8_per_tensor]
  fp8-kv-cache:
    relieves: [kv_cache]
    helps: [attention]
    why: An 8-bit KV cache holds twice the tokens and halves what attention reads; this changes numerics.
    when: ["vendor == nvidia", "arch >= 89", "--kv-cache-dtype ?? auto == auto"]
    add: [--kv-cache-dtype, fp8]
  fp8-kv-cache-amd:
    relieves: [kv_cache]
    helps: [attention]
    why: An 8-bit KV cache holds twice the tokens and halves what attention reads; this changes numerics.
    when: ["vendor == amd", "--kv-cache-dtype ?? auto == auto"]
    add: [--kv-cache-dtype, fp8]
  data-parallel-attention:
    relieves: [kv_cache]
    helps: [collectives, attention]
    why: Tensor parallelism keeps a copy of the latent KV cache on every GPU; data parallelism does not.
    when: [moe, mla, "gpus >= 4", "--tensor-parallel-size == gpus", "concurrency >= 128", "!--decode-context-parallel-size"]
    add: [--tensor-parallel-size, "1", --data-parallel-size, "<gpus>", --enable-expert-parallel]
  # The excluded architectures are cards with too little memory for twice the weights.
  two-replicas:
    helps: [collectives]
    why: Two replicas on half the GPUs each spend less time in all-reduce.
    when: ["!moe", "gpus > 1", "gpus / 2 * 2 == gpus", "--tensor-parallel-size == gpus", "params_b / gpus < 10",
           "concurrency >= 32", "arch != 75", "arch != 86", "arch != 89", "arch != 120", "!--decode-context-parallel-size"]
    add: [--tensor-parallel-size, "<gpus / 2>", --data-parallel-size, "2"]
  expert-parallel:
    helps: [moe]
    why: Expert parallelism keeps whole experts on each GPU, which gives larger matrix products than sharding them.
    when: [moe, "gpus > 1", "!--enable-expert-parallel", "concurrency >= 16"]
    add: [--enable-expert-parallel]
  sliced-experts:
    helps: [moe]
    why: With small batches, expert parallelism loads the GPUs unevenly.
    when: [moe, "gpus > 1", --enable-expert-parallel, "--tensor-parallel-size == gpus", "concurrency < 32", "!quantized", "!--enable-eplb"]
    remove: [--enable-expert-parallel]
  larger-token-budget:
    relieves: [prefill]
    why: More prompt tokens in a step keep the GPU fuller.
    when: ["isl * concurrency > 8192", "--max-num-batched-tokens ?? default(--max-num-batched-tokens) < 16384"]
    add: [--max-num-batched-tokens, "16384"]
  largest-token-budget:
    relieves: [prefill]
    why: Long prompts finish in fewer steps.
    when: ["isl >= 4096", "concurrency >= 8", "--max-num-batched-tokens ?? default(--max-num-batched-tokens) < 32768"]
    add: [--max-num-batched-tokens, "32768"]
  smaller-token-budget:
    why: Shorter prefill steps hold running decodes up for less time.
    when: ["isl * concurrency > 8192", "osl >= 256", "--max-num-batched-tokens ?? default(--max-num-batched-tokens) > 4096",
           "--enable-chunked-prefill != false", "--max-num-seqs ?? default(--max-num-seqs) <= 4096"]
    add: [--max-num-batched-tokens, "4096"]
  flashinfer-attention:
    helps: [attention]
    why: FlashInfer's decode kernels often beat FlashAttention's on large batches.
    when: ["vendor == nvidia", "arch >= 80", "arch <= 90", "params_b > 0", "!mla", "family != gpt_oss", "!--attention-backend", "!--attention-config.backend"]
    add: [--attention-backend, FLASHINFER]
  flashmla-attention:
    helps: [attention]
    why: FlashMLA is tuned for large decode batches on Hopper.
    when: ["vendor == nvidia", "arch == 90", mla, "family != deepseek_v32", "family != deepseek_v4", "family != glm_moe_dsa",
           "concurrency >= 16", "!--attention-backend", "!--attention-config.backend"]
    add: [--attention-backend, FLASHMLA]
  aiter-attention-mi300:
    helps: [attention]
    why: AITER's flash attention is not the first choice even when AITER is on.
    when: ["arch == gfx942", "params_b > 0", "!mla", "family != gpt_oss", "!--attention-backend", "!--attention-config.backend"]
    add: [--attention-backend, ROCM_AITER_FA]
    env: {VLLM_ROCM_USE_AITER: "1"}
  aiter-attention-mi350:
    helps: [attention]
    why: AITER's flash attention is not the first choice even when AITER is on.
    when: ["arch == gfx950", "params_b > 0", "!mla", "family != gpt_oss", "!--attention-backend", "!--attention-config.backend"]
    add: [--attention-backend, ROCM_AITER_FA]
    env: {VLLM_ROCM_USE_AITER: "1"}
  aiter-unified-attention:
    helps: [attention]
    why: One kernel serves prefill and decode, and it handles attention sinks.
    when: ["vendor == amd", "arch != gfx90a", "params_b > 0", "!mla", "!--attention-backend", "!--attention-config.backend"]
    add: [--attention-backend, ROCM_AITER_UNIFIED_ATTN]
    env: {VLLM_ROCM_USE_AITER: "1"}
  aiter-shared-experts:
    helps: [moe]
    why: The shared expert runs inside the routed experts' kernel.
    when: ["vendor == amd", moe, mla, "!--enable-expert-parallel"]
    env: {VLLM_ROCM_USE_AITER: "1", VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: "1"}
  quick-reduce:
    helps: [collectives]
    why: Large all-reduces travel as 4-bit values; this changes numerics.
    when: ["vendor == amd", "gpus > 1", "--tensor-parallel-size > 1"]
    env: {VLLM_ROCM_QUICK_REDUCE_QUANTIZATION: INT4}
  without-deep-gemm:
    helps: [gemm]
    why: On small batches, the other FP8 kernels can beat DeepGEMM.
    when: ["vendor == nvidia", "arch == 90", quantized, moe, "family != gpt_oss", "family != deepseek_v32",
           "family != deepseek_v4", "family != glm_moe_dsa", "concurrency <= 64"]
    env: {VLLM_USE_DEEP_GEMM: "0"}
  interactivity:
    why: A graph for each small batch size avoids padding.
    when: ["vendor != none", "concurrency > 2", "concurrency <= 32", "!--enforce-eager", "!--performance-mode"]
    add: [--performance-mode, interactivity]
  graphs-for-mixed-steps:
    helps: [idle]
    why: Steps that mix prefill and decode then also fit a captured CUDA graph.
    when: ["vendor != none", "isl + concurrency > 512", "isl + concurrency <= 2048", "!--enforce-eager", "!--max-cudagraph-capture-size",
           "!--cudagraph-capture-sizes", "!--compilation-config.cudagraph_capture_sizes",
           "!--compilation-config.max_cudagraph_capture_size"]
    add: [-cc.max_cudagraph_capture_size, "2048"]
  decode-only-graphs:
    helps: [idle]
    why: Without piecewise graphs, more memory is left for the KV cache.
    when: ["vendor != none", "isl >= 2048", "concurrency >= 32", "!--enforce-eager", "!--compilation-config.cudagraph_mode"]
    add: [-cc.cudagraph_mode, FULL_DECODE_ONLY]
  fused-qk-norm:
    why: One kernel normalises and rotates queries and keys.
    when: ["vendor == nvidia", "family == qwen3", "!--enforce-eager"]
    add: [-cc.pass_config.enable_qk_norm_rope_fusion, "true"]
  fused-qk-norm-moe:
    why: One kernel normalises and rotates queries and keys.
    when: ["vendor == nvidia", "family == qwen3_moe", "!--enforce-eager"]
    add: [-cc.pass_config.enable_qk_norm_rope_fusion, "true"]
  fewer-stream-chunks:
    helps: [idle]
    why: Sending tokens in groups relieves the API server, at the price of a coarser stream.
    when: ["concurrency >= 64", "--stream-interval ?? 1 < 10"]
    add: [--stream-interval, "10"]
  more-api-servers:
    helps: [idle]
    why: One Python process cannot tokenize and stream for this many requests.
    when: ["concurrency >= 256", "cores >= 16", "!--api-server-count", "--data-parallel-size ?? 1 < 4"]
    add: [--api-server-count, "4"]
  nccl-symmetric-memory:
    helps: [collectives]
    why: Registered buffers let NCCL reduce inside the NVLink switch.
    when: ["vendor == nvidia", "arch >= 90", "arch < 120", "gpus >= 4", "--tensor-parallel-size >= 4"]
    env: {VLLM_USE_NCCL_SYMM_MEM: "1", NCCL_NVLS_ENABLE: "1", NCCL_CUMEM_ENABLE: "1"}
  rccl-channels:
    helps: [collectives]
    why: More RCCL channels use more of the links between the GPUs.
    when: ["arch == gfx942", "gpus > 1"]
    env: {NCCL_MIN_NCHANNELS: "112"}

flags:
  - --help -h
  - --headless
  - --headless-client-handshake-address VALUE hidden
  - --api-server-count -asc N
  - --config VALUE
  - --grpc
  - --lora-modules VALUE...
  - --chat-template VALUE
  - --chat-template-content-format VALUE
  - --trust-request-chat-template / --no-trust-request-chat-template
  - --trust-request-mm-kwargs / --no-trust-request-mm-kwargs
  - --default-chat-template-kwargs JSON
  - --reasoning-effort-map JSON
  - --response-role VALUE
  - --return-tokens-as-token-ids / --no-return-tokens-as-token-ids
  - --enable-auto-tool-choice / --no-enable-auto-tool-choice --disable-auto-tool-choice
  - --exclude-tools-when-tool-choice-none / --no-exclude-tools-when-tool-choice-none
  - --tool-call-parser VALUE
  - --tool-parser-plugin VALUE
  - --tool-strict-level VALUE
  - --tool-server VALUE
  - --max-log-len N
  - --enable-prompt-tokens-details / --no-enable-prompt-tokens-details --disable-prompt-tokens-details
  - --enable-per-request-metrics / --no-enable-per-request-metrics --disable-per-request-metrics
  - --enable-server-load-tracking / --no-enable-server-load-tracking --disable-server-load-tracking
  - --enable-force-include-usage / --no-enable-force-include-usage --disable-force-include-usage
  - --sse-keep-alive-interval N
  - --enable-tokenizer-info-endpoint / --no-enable-tokenizer-info-endpoint --disable-tokenizer-info-endpoint
  - --enable-log-outputs / --no-enable-log-outputs --disable-log-outputs
  - --enable-log-deltas / --no-enable-log-deltas --disable-log-deltas
  - --cohere-is-reasoning-model / --no-cohere-is-reasoning-model
  - --cohere-format VALUE
  - --anthropic-disabled-thinking-effort VALUE
  - --log-error-stack / --no-log-error-stack
  - --tokens-only / --no-tokens-only
  - --enable-scale-out / --no-enable-scale-out --disable-scale-out
  - --fingerprint-mode VALUE
  - --fingerprint-value VALUE
  - --max-tokenize-tokens N
  - --host VALUE
  - --port N
  - --mm-tensor-refs-config JSON
  - --grpc-port N
  - --data-parallel-supervisor-port N
  - --dp-supervisor-probe-interval-s N
  - --dp-supervisor-probe-timeout-s N
  - --dp-supervisor-probe-failure-threshold N
  - --uds VALUE
  - --uvicorn-log-level VALUE
  - --disable-uvicorn-access-log / --no-disable-uvicorn-access-log --enable-uvicorn-access-log
  - --disable-access-log-for-endpoints VALUE
  - --allow-credentials / --no-allow-credentials
  - --allowed-origins JSON
  - --allowed-methods JSON
  - --allowed-headers JSON
  - --api-key VALUE... env=VLLM_API_KEY
  - --ssl-keyfile VALUE
  - --ssl-certfile VALUE
  - --ssl-ca-certs VALUE
  - --enable-ssl-refresh / --no-enable-ssl-refresh --disable-ssl-refresh
  - --ssl-cert-reqs N
  - --ssl-ciphers VALUE
  - --root-path VALUE
  - --middleware VALUE repeats
  - --enable-request-id-headers / --no-enable-request-id-headers --disable-request-id-headers
  - --disable-fastapi-docs / --no-disable-fastapi-docs --enable-fastapi-docs
  - --h11-max-incomplete-event-size N
  - --h11-max-header-count N
  - --enable-offline-docs / --no-enable-offline-docs --disable-offline-docs
  - --enable-flash-late-interaction / --no-enable-flash-late-interaction --disable-flash-late-interaction
  - --model VALUE
  - --runner VALUE
  - --convert VALUE
  - --tokenizer VALUE
  - --tokenizer-mode VALUE
  - --trust-remote-code / --no-trust-remote-code
  - --dtype VALUE
  - --seed N
  - --hf-config-path VALUE
  - --allowed-local-media-path VALUE
  - --allowed-media-domains VALUE...
  - --revision VALUE
  - --code-revision VALUE
  - --tokenizer-revision VALUE
  - --max-model-len SIZE
  - --quantization -q VALUE
  - --quantization-config JSON
  - --allow-deprecated-quantization / --no-allow-deprecated-quantization
  - --enforce-eager / --no-enforce-eager
  - --enable-return-routed-experts / --no-enable-return-routed-experts --disable-return-routed-experts
  - --return-sampling-mask / --no-return-sampling-mask
  - --max-logprobs N
  - --logprobs-mode VALUE
  - --use-fp64-gumbel / --no-use-fp64-gumbel
  - --enable-trace-replay / --no-enable-trace-replay --disable-trace-replay
  - --disable-sliding-window / --no-disable-sliding-window --enable-sliding-window
  - --skip-tokenizer-init / --no-skip-tokenizer-init
  - --enable-prompt-embeds / --no-enable-prompt-embeds --disable-prompt-embeds
  - --served-model-name VALUE...
  - --config-format VALUE
  - --hf-token [VALUE]
  - --hf-overrides JSON
  - --model-class-overrides JSON
  - --pooler-config JSON
  - --generation-config VALUE
  - --override-generation-config JSON
  - --enable-sleep-mode / --no-enable-sleep-mode --disable-sleep-mode
  - --sleep-mode-backend VALUE
  - --sleep-mode-offload-cudagraph / --no-sleep-mode-offload-cudagraph
  - --sleep-preserve-parameter-names VALUE...
  - --masked-token-ids VALUE...
  - --enable-cumem-allocator / --no-enable-cumem-allocator --disable-cumem-allocator
  - --enable-nccl-comm-suspend / --no-enable-nccl-comm-suspend --disable-nccl-comm-suspend
  - --checkpoint-prepare-on-startup / --no-checkpoint-prepare-on-startup
  - --model-impl VALUE
  - --logits-processors VALUE...
  - --io-processor-plugin VALUE
  - --renderer-num-workers N
  - --load-format VALUE
  - --download-dir VALUE
  - --safetensors-load-strategy VALUE
  - --safetensors-prefetch-num-threads N
  - --safetensors-prefetch-block-size SIZE
  - --model-loader-extra-config JSON
  - --ignore-patterns VALUE...
  - --use-tqdm-on-load / --no-use-tqdm-on-load
  - --pt-load-map-location VALUE
  - --shuffle-safetensors-files / --no-shuffle-safetensors-files
  - --attention-backend VALUE
  - --mamba-backend VALUE
  - --mamba-ssu-algorithm VALUE
  - --mamba-prefill-backend VALUE
  - --enable-mamba-cache-stochastic-rounding / --no-enable-mamba-cache-stochastic-rounding --disable-mamba-cache-stochastic-rounding
  - --mamba-cache-philox-rounds N
  - --reasoning-parser VALUE
  - --reasoning-parser-plugin VALUE
  - --distributed-executor-backend VALUE
  - --pipeline-parallel-size -pp N
  - --master-addr VALUE
  - --master-port N
  - --nnodes -n N
  - --node-rank -r N
  - --distributed-timeout-seconds N
  - --cpu-distributed-timeout-seconds N
  - --numa-bind / --no-numa-bind
  - --numa-bind-nodes VALUE...
  - --numa-bind-cpus VALUE...
  - --device-ids VALUE
  - --tensor-parallel-size -tp N
  - --decode-context-parallel-size -dcp N
  - --dcp-comm-backend VALUE
  - --dcp-q-replicate / --no-dcp-q-replicate
  - --dcp-kv-cache-interleave-size N
  - --cp-kv-cache-interleave-size N
  - --prefill-context-parallel-size -pcp N
  - --data-parallel-size -dp N
  - --data-parallel-rank -dpn N
  - --data-parallel-start-rank -dpr N
  - --data-parallel-size-local -dpl N
  - --data-parallel-address -dpa VALUE
  - --data-parallel-rpc-port -dpp N
  - --data-parallel-coordinator-startup-timeout-seconds N
  - --data-parallel-backend -dpb VALUE
  - --data-parallel-hybrid-lb -dph / --no-data-parallel-hybrid-lb
  - --data-parallel-external-lb -dpe / --no-data-parallel-external-lb
  - --data-parallel-multi-port-external-lb -dpm
  - --enable-hc-sp / --no-enable-hc-sp --disable-hc-sp
  - --enable-expert-parallel -ep / --no-enable-expert-parallel --disable-expert-parallel
  - --enable-batch-sharded-sampling / --no-enable-batch-sharded-sampling --disable-batch-sharded-sampling
  - --enable-ep-weight-filter / --no-enable-ep-weight-filter --disable-ep-weight-filter
  - --all2all-backend VALUE
  - --enable-dbo / --no-enable-dbo --disable-dbo
  - --enable-shm-tensor-arena / --no-enable-shm-tensor-arena --disable-shm-tensor-arena
  - --ubatch-size N
  - --enable-elastic-ep / --no-enable-elastic-ep --disable-elastic-ep
  - --elastic-ep-max-dp-size N
  - --dbo-decode-token-threshold N
  - --dp-sync-interval N
  - --dbo-prefill-token-threshold N
  - --dbo-schedule VALUE
  - --disable-nccl-for-dp-synchronization / --no-disable-nccl-for-dp-synchronization --enable-nccl-for-dp-synchronization
  - --enable-eplb / --no-enable-eplb --disable-eplb
  - --eplb-config JSON
  - --expert-placement-strategy VALUE
  - --max-parallel-loading-workers N
  - --ray-workers-use-nsight / --no-ray-workers-use-nsight
  - --disable-custom-all-reduce / --no-disable-custom-all-reduce --enable-custom-all-reduce
  - --worker-cls VALUE
  - --worker-extension-cls VALUE
  - --enable-fault-tolerance / --no-enable-fault-tolerance --disable-fault-tolerance
  - --fault-tolerance-config JSON
  - --block-size N
  - --gpu-memory-utilization --device-memory-utilization N
  - --kv-cache-memory-bytes SIZE
  - --enable-extensible-kv-cache / --no-enable-extensible-kv-cache --disable-extensible-kv-cache
  - --kv-cache-dtype VALUE
  - --num-gpu-blocks-override N
  - --enable-prefix-caching / --no-enable-prefix-caching --disable-prefix-caching
  - --prefix-caching-hash-algo VALUE
  - --prefix-cache-retention-interval N
  - --kv-cache-dtype-skip-layers VALUE...
  - --kv-sharing-fast-prefill / --no-kv-sharing-fast-prefill
  - --swa-bounded-replay / --no-swa-bounded-replay
  - --mamba-cache-dtype VALUE
  - --mamba-ssm-cache-dtype VALUE
  - --mamba-block-size N
  - --prefix-match-unit N
  - --enable-mamba-shared-prefix-checkpoint / --no-enable-mamba-shared-prefix-checkpoint --disable-mamba-shared-prefix-checkpoint
  - --replayssm-buffer-len N
  - --use-replayssm / --no-use-replayssm
  - --kv-offloading-size N
  - --kv-offloading-backend VALUE
  - --offload-backend VALUE
  - --cpu-offload-gb N
  - --cpu-offload-params VALUE...
  - --offload-group-size N
  - --offload-num-in-group N
  - --offload-prefetch-step N
  - --offload-params VALUE...
  - --language-model-only / --no-language-model-only
  - --limit-mm-per-prompt JSON
  - --enable-mm-embeds / --no-enable-mm-embeds --disable-mm-embeds
  - --media-io-kwargs JSON
  - --mm-processor-kwargs JSON
  - --mm-processor-cache-gb N
  - --mm-processor-cache-type VALUE
  - --mm-hasher-algorithm VALUE
  - --mm-shm-cache-max-object-size-mb N
  - --mm-shm-cache-buffer-name VALUE
  - --mm-encoder-only / --no-mm-encoder-only
  - --mm-encoder-tp-mode VALUE
  - --mm-encoder-attn-backend VALUE
  - --mm-encoder-attn-dtype VALUE
  - --mm-encoder-fp8-scale-path VALUE
  - --mm-encoder-fp8-scale-save-path VALUE
  - --mm-encoder-fp8-scale-save-margin N
  - --interleave-mm-strings / --no-interleave-mm-strings
  - --skip-mm-profiling / --no-skip-mm-profiling
  - --video-pruning-rate N
  - --video-pruning-method VALUE
  - --mm-tensor-ipc VALUE
  - --mm-processor-device VALUE
  - --mm-ipc-gpu-memory-gb N
  - --mm-device-do-normalize / --no-mm-device-do-normalize
  - --enable-lora / --no-enable-lora --disable-lora
  - --max-loras N
  - --max-lora-rank N
  - --max-expert-lora-rank N
  - --lora-split-k-reduction VALUE
  - --lora-dtype VALUE
  - --enable-tower-connector-lora / --no-enable-tower-connector-lora --disable-tower-connector-lora
  - --max-cpu-loras N
  - --fully-sharded-loras / --no-fully-sharded-loras
  - --lora-target-modules VALUE...
  - --enable-lora-embedding-modules / --no-enable-lora-embedding-modules --disable-lora-embedding-modules
  - --default-mm-loras JSON
  - --specialize-active-lora / --no-specialize-active-lora
  - --enable-mixed-moe-lora-format / --no-enable-mixed-moe-lora-format --disable-mixed-moe-lora-format
  - --enable-moe-shared-loras / --no-enable-moe-shared-loras --disable-moe-shared-loras
  - --max-lora-cls-labels N
  - --logging-config JSON
  - --log-level VALUE
  - --show-hidden-metrics-for-version VALUE
  - --otlp-traces-endpoint VALUE
  - --collect-detailed-traces VALUE...
  - --per-request-spec-decode-metrics VALUE
  - --kv-cache-metrics / --no-kv-cache-metrics
  - --kv-cache-metrics-sample N
  - --custom-histogram-buckets JSON
  - --cudagraph-metrics / --no-cudagraph-metrics
  - --enable-layerwise-nvtx-tracing / --no-enable-layerwise-nvtx-tracing --disable-layerwise-nvtx-tracing
  - --enable-mfu-metrics / --no-enable-mfu-metrics --disable-mfu-metrics
  - --enable-logging-iteration-details / --no-enable-logging-iteration-details --disable-logging-iteration-details
  - --jit-monitor-mode VALUE
  - --jit-monitor-verbose / --no-jit-monitor-verbose
  - --max-num-batched-tokens SIZE
  - --max-num-scheduled-tokens SIZE
  - --max-num-seqs N
  - --max-num-active-seqs N
  - --max-num-inflight-kv-loads N
  - --max-async-kv-loads-per-step N
  - --max-num-queued-reqs N
  - --max-num-queued-tokens SIZE
  - --long-prefill-token-threshold N
  - --long-prefill-token-threshold-adaptive / --no-long-prefill-token-threshold-adaptive
  - --pp-microbatch-min-tokens N
  - --scheduling-policy VALUE
  - --enable-chunked-prefill / --no-enable-chunked-prefill --disable-chunked-prefill
  - --disable-chunked-mm-input / --no-disable-chunked-mm-input --enable-chunked-mm-input
  - --encoder-cache-size N
  - --scheduler-cls VALUE
  - --scheduler-reserve-full-isl / --no-scheduler-reserve-full-isl
  - --watermark N
  - --prefill-schedule-interval N
  - --cache-aware-admission-window N
  - --cache-aware-admission-threshold N
  - --disable-hybrid-kv-cache-manager / --no-disable-hybrid-kv-cache-manager --enable-hybrid-kv-cache-manager
  - --async-scheduling / --no-async-scheduling
  - --async-scheduling-depth N
  - --stream-interval N
  - --cudagraph-capture-sizes VALUE...
  - --max-cudagraph-capture-size N
  - --ir-op-priority JSON
  - --enable-flashinfer-autotune / --no-enable-flashinfer-autotune --disable-flashinfer-autotune
  - --monokernel / --no-monokernel
  - --moe-backend VALUE
  - --linear-backend VALUE
  - --sparse-indexer-topk-backend VALUE
  - --speculative-config -sc JSON
  - --spec-method VALUE
  - --spec-model VALUE
  - --spec-tokens N
  - --watermark-config JSON
  - --diffusion-config -dc JSON
  - --kv-transfer-config JSON
  - --kv-events-config JSON
  - --ec-events-config JSON
  - --ec-transfer-config JSON
  - --ec-manager-config JSON
  - --compilation-config -cc JSON
  - --attention-config -ac JSON
  - --engram-config JSON
  - --reasoning-config JSON
  - --kernel-config JSON
  - --additional-config JSON
  - --structured-outputs-config JSON
  - --aux-output-config JSON
  - --profiler-config JSON
  - --watchdog-config JSON
  - --optimization-level -O N
  - --performance-mode VALUE
  - --weight-transfer-config JSON
  - --disable-log-stats
  - --aggregate-engine-logging
  - --fail-on-environ-validation / --no-fail-on-environ-validation
  - --shutdown-timeout N
  - --gdn-prefill-backend VALUE
  - --kda-prefill-backend VALUE
  - --kda-decode-backend VALUE
  - --enable-log-requests / --no-enable-log-requests --disable-log-requests
