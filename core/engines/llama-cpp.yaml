# llama.cpp's llama-server. The flag table joins the help of build 9222 with that of a later build.
name: llama-cpp

recognise:
  - [llama-server]
  - [llama, serve]

# Only the server tags: the entrypoints of `full` and `light` are other programs.
images:
  "llama.cpp:server": [/app/llama-server]

grammar:
  equals: false
  abbreviations: false
  underscores: true
  greedy_values: true
  truncates_numbers: true

roles:
  host: --host
  port: --port
  model: [--model, --hf-repo, --model-url, --docker-repo]
  api_key: --api-key
  path_prefix: --api-prefix

# Unless told otherwise, it spreads the model over every GPU that it sees. CUDA1 exists only where it sees two.
gpus:
  - {when: ["--n-gpu-layers == 0"], count: "0"}
  - {when: ["--device == none"], count: "0"}
  - {when: ["highest(--device) >= 0"], count: "highest(--device) max highest(--spec-draft-device) ?? 0 + 1"}
  - {when: ["count(--device)"], count: "count(--device)"}
  - {when: ["count(--tensor-split)"], count: "count(--tensor-split)"}
  - {when: ["count($CUDA_VISIBLE_DEVICES)"], count: "count($CUDA_VISIBLE_DEVICES)"}
  - {when: ["count($HIP_VISIBLE_DEVICES)"], count: "count($HIP_VISIBLE_DEVICES)"}
  - {when: ["--split-mode == none", "!--main-gpu"], count: "1"}
  - {when: [], count: all}

api:
  version: {path: /props, field: build_info}
  tokenize: {path: /tokenize, field: content}
  context: {path: /props, field: default_generation_settings.n_ctx}

# It has no gauge of its KV cache, and build 9222 counts neither cached nor drafted tokens.
signals:
  path: /metrics
  series:
    waiting: ["llamacpp:requests_deferred"]
    running: ["llamacpp:requests_processing"]
    prefix_hits: ["llamacpp:prompt_tokens_cached_total"]
    prefix_queries: ["llamacpp:prompt_tokens_cached_total", "llamacpp:prompt_tokens_total"]
    draft_accepted: ["llamacpp:spec_decode_num_accepted_tokens_total"]
    draft_proposed: ["llamacpp:spec_decode_num_draft_tokens_total"]
    served: ["llamacpp:prompt_tokens_total", "llamacpp:tokens_predicted_total"]
  kv_cache_tokens: ['(?:new slot, n_ctx|n_ctx_slot) = (\d+)']

quantities:
  batch_limit: [{when: ["--parallel > 0"], value: --parallel}, {value: "4"}]

instruments:
  - add: [--metrics]

probe:
  help: [--help]
  confirms: true

env_prefixes: [LLAMA_ARG_, GGML_]
model_caches: {LLAMA_CACHE: .cache/llama.cpp}

slots: {count: --parallel, usual_count: 4, context: --ctx-size, shared: --kv-unified}

failures:
  argument:
    - "error: invalid argument:"
    - error while handling argument
    - error while handling environment variable
  # "failed to load model" follows these and is a wrapper.
  out_of_memory:
    - "cudaMalloc failed: out of memory"
    - "ROCm error: out of memory"
    - ErrorOutOfDeviceMemory
    - failed to allocate buffer of size
    - failed to allocate compute buffers
    - "error loading model: unable to allocate"
  kv_cache:
    - failed to allocate buffer for kv cache
    - Context size has been exceeded
  port:
    - couldn't bind HTTP server socket
  model:
    - failed to open GGUF file
    - failed to download model from
    - "llama_model_loader: failed to load model from"
    - "error loading model: missing tensor"
    - unknown model architecture
    - data is not within the file bounds
    - invalid magic characters
  unsupported:
    - V cache quantization requires flash_attn
    - quantized V cache requires
    - does not divide n_embd_head
    - SPLIT_MODE_TENSOR requires
    - SPLIT_MODE_TENSOR and KV cache quantization not implemented
    - LLAMA_SPLIT_MODE_TENSOR not implemented for architecture
  device:
    - invalid value for main_gpu
  crash:
    - GGML_ASSERT(

fakes_speed:
  - --spec-synth-len
  - count(--spec-synth-rates)

advice:
  - when: ["highest(--device) >= count(--device)", "!--spec-draft-device"]
    say: --device skips a GPU, which is then reserved and stays idle. Count from 0, and choose the GPUs with --gpus.
  - when: [--reuse-port]
    say: With --reuse-port a second server can share the port unnoticed and take some of the requests.
  - when: ["--parallel > 1", "--ctx-size > 0", "!--kv-unified", "--ctx-size / --parallel < isl + osl"]
    say: The slots divide --ctx-size between them, and one share is shorter than a request. Raise it, or add --kv-unified.
  - when: ["--flash-attn == off", --cache-type-v, "--cache-type-v != f16", "--cache-type-v != bf16", "--cache-type-v != f32"]
    say: A quantized V cache needs flash attention, so this will not boot with --flash-attn off.

playbook:
  # Slow choices in the command itself.
  flash-attention:
    why: The command switches the fused attention kernel off.
    when: ["--flash-attn == off"]
    add: [-fa, "on"]
  all-cores:
    relieves: [decode]
    why: The command leaves physical cores idle.
    when: ["--threads > 0", "--threads < cores"]
    add: [-t, "<cores>"]
  fewer-threads:
    why: Threads beyond the physical cores wait for each other at every operation.
    when: ["--threads > cores"]
    add: [-t, "<cores>"]
  all-cores-for-prompts:
    relieves: [prefill]
    why: The command processes prompts on fewer threads than there are cores.
    when: ["--threads-batch > 0", "--threads-batch < cores"]
    add: [-tb, "<cores>"]
  all-layers-on-gpu:
    relieves: [decode]
    why: Any layer left on the CPU sets the pace of the whole model.
    when: ["gpus > 0", "--n-gpu-layers > 0", "--n-gpu-layers < 99"]
    add: [-ngl, "999"]
  kv-cache-on-gpu:
    why: The command keeps the KV cache, and so attention, on the CPU.
    when: ["gpus > 0", "--kv-offload == false"]
    remove: [--kv-offload]
  continuous-batching:
    why: The command makes new requests wait for the running batch.
    when: ["--cont-batching == false", "concurrency > 1"]
    remove: [--cont-batching]
  repack-weights:
    why: The command stops weights from being laid out for the CPU's vector kernels.
    when: ["--repack == false"]
    remove: [--repack]
  offload-operations:
    why: The command keeps large prompt batches on the CPU when their weights are there.
    when: ["gpus > 0", "--op-offload == false"]
    remove: [--op-offload]
  cuda-graphs:
    why: The environment switches CUDA graphs off.
    when: ["gpus > 0", "count($GGML_CUDA_DISABLE_GRAPHS)"]
    unset: [GGML_CUDA_DISABLE_GRAPHS]
  quiet-log:
    why: The verbose log writes several lines for every token.
    when: [--verbose]
    remove: [--verbose]
  usual-batches:
    relieves: [prefill]
    why: Small batches read the weights many times for one prompt.
    when: ["--ubatch-size ?? default(--ubatch-size) ?? 512 min --batch-size ?? default(--batch-size) ?? 2048 < 256"]
    add: [-b, "<--batch-size ?? default(--batch-size) ?? 2048 max 2048>", -ub, "512"]
  # For conversations, in which each turn repeats the ones before it.
  prompt-cache:
    relieves: [prefill]
    why: The command switches the prefix cache off, so every turn is prefilled again from its start.
    when: [conversations, "--cache-prompt == false"]
    add: [--cache-prompt]
  kv-offload:
    why: The KV cache of a conversation that loses its slot is kept in host memory for later turns.
    when: [conversations, "--cache-ram == 0"]
    remove: [--cache-ram]
  # Each slot keeps its context by the rule in `slots`.
  more-slots:
    relieves: [batch_limit]
    why: Requests beyond the number of slots wait in a queue.
    when: ["--parallel ?? 4 < concurrency min 256", "--parallel != -1"]
    add: [-np, "<concurrency min 256>"]
  more-than-automatic-slots:
    relieves: [batch_limit]
    why: Requests beyond the number of slots wait in a queue.
    when: ["--parallel == -1", "concurrency > 4"]
    add: [-np, "<concurrency min 256>"]

  larger-context:
    relieves: [kv_cache]
    why: The slots share a KV cache that cannot hold all their requests.
    when: [seen(kv_cache), "--ctx-size > 0"]
    add: [-c, "<isl + osl + 256 * concurrency max --ctx-size>"]

  # Changes to the defaults.
  larger-batches:
    relieves: [prefill]
    why: A GPU processes long prompts faster in larger pieces, above all with experts in host memory.
    when: ["gpus > 0", "isl * concurrency > 512", "--ubatch-size ?? default(--ubatch-size) ?? 512 < 2048"]
    add: [-b, "<--batch-size ?? default(--batch-size) ?? 2048 max 4096>", -ub, "2048"]
  tensor-parallel:
    why: Split by layers, the GPUs take turns; split by tensors, they work at once.
    when: ["gpus > 1", "vendor == nvidia", "--split-mode ?? layer == layer", "!--override-tensor", "!--cpu-moe",
           "!--n-cpu-moe", "!mla", "--cache-type-k ?? f16 == f16", "--cache-type-v ?? f16 == f16"]
    add: [-sm, tensor, -fa, "on"]
  layer-split:
    why: Splitting by rows exchanges data at every matrix product.
    when: ["gpus > 1", "--split-mode == row"]
    add: [-sm, layer]
  mtp:
    relieves: [decode]
    why: Speculative decoding with the model's own MTP layers yields several tokens for each forward pass.
    when: [mtp, "!--spec-type", "!--spec-draft-model", "concurrency <= 8"]
    add: [--spec-type, draft-mtp, --spec-draft-n-max, "3"]
  longer-drafts:
    why: A good draft model is right for more than a few tokens in a row.
    when: [--spec-draft-model, "--spec-draft-n-max ?? default(--spec-draft-n-max) ?? 3 < 8"]
    add: [--spec-draft-n-max, "8"]
  fewer-experts-on-cpu:
    why: Each layer of experts that fits on the GPU is one less for the CPU.
    when: ["gpus > 0", "--n-cpu-moe > 1"]
    add: [--n-cpu-moe, "<--n-cpu-moe * 7 / 8>"]
  cache-per-slot:
    why: With a cache of its own, a slot does not attend over the cells of the others.
    when: ["gpus > 0", "concurrency > 1", "concurrency <= 16", "--ctx-size > 0", "--ctx-size * concurrency <= 131072"]
    add: [-np, "<concurrency>", --no-kv-unified, -c, "<--ctx-size * concurrency>"]
  gpu-sampling:
    why: Sampling on the GPU saves copying every logit to the host.
    when: ["gpus > 0", "--split-mode != tensor"]
    add: [--backend-sampling]
  q8-kv-cache:
    why: An 8-bit KV cache halves what attention reads; it changes numerics.
    when: ["--flash-attn != off", "--split-mode != tensor", "--cache-type-k ?? f16 == f16", "--cache-type-v ?? f16 == f16"]
    add: [-ctk, q8_0, -ctv, q8_0]
  f16-kv-cache:
    why: Where memory allows, an f16 KV cache spares attention the conversions.
    when: ["--cache-type-k ?? f16 != f16"]
    add: [-ctk, f16, -ctv, f16]
  concurrent-streams:
    why: Independent branches of the CUDA graph can run side by side.
    when: ["vendor == nvidia", "gpus == 1"]
    env: {GGML_CUDA_GRAPH_OPT: "1"}
  deeper-launch-queues:
    why: A pipeline over several GPUs stalls when CUDA's launch queue fills.
    when: ["vendor == nvidia", "gpus > 1", "--split-mode ?? layer == layer", "isl >= 1024"]
    env: {CUDA_SCALE_LAUNCH_QUEUES: 4x}
  hipblaslt:
    why: hipBLASLt often has faster matrix products than rocBLAS.
    when: ["vendor == amd", "gpus > 0"]
    env: {ROCBLAS_USE_HIPBLASLT: "1"}
  half-the-cores:
    why: Decoding is bound by memory, which fewer threads can saturate with less waiting.
    when: ["gpus == 0", "cores >= 16"]
    add: [-t, "<cores / 2>", -tb, "<cores>"]
  pinned-threads:
    why: Threads that stay on their cores keep their caches and their local memory.
    when: ["gpus == 0", "cores >= 32", "!--numa"]
    add: [--numa, distribute]
  larger-cpu-batches:
    why: Larger pieces of a prompt read the weights fewer times.
    when: ["gpus == 0", "isl >= 1024", "--ubatch-size ?? default(--ubatch-size) ?? 512 < 1024"]
    add: [-b, "<--batch-size ?? default(--batch-size) ?? 2048 max 2048>", -ub, "1024"]
  plain-cpu-attention:
    why: On some CPUs, plain matrix products beat the fused kernel on long prompts.
    when: ["gpus == 0", "isl >= 1024", "--flash-attn != off", "--cache-type-v ?? f16 == f16"]
    add: [-fa, "off"]

flags:
  - --help --usage -h
  - --version
  - --cache-list -cl
  - --completion-bash
  - --threads -t N env=LLAMA_ARG_THREADS
  - --threads-batch -tb N
  - --cpu-mask -C VALUE
  - --cpu-range -Cr VALUE
  - --cpu-strict N
  - --prio N
  - --poll N
  - --cpu-mask-batch -Cb VALUE
  - --cpu-range-batch -Crb VALUE
  - --cpu-strict-batch N
  - --prio-batch N
  - --poll-batch N
  - --ctx-size -c N env=LLAMA_ARG_CTX_SIZE
  - --n-predict --predict -n N env=LLAMA_ARG_N_PREDICT
  - --batch-size -b N env=LLAMA_ARG_BATCH
  - --ubatch-size -ub N env=LLAMA_ARG_UBATCH
  - --keep N
  - --swa-full env=LLAMA_ARG_SWA_FULL
  - --flash-attn -fa VALUE env=LLAMA_ARG_FLASH_ATTN
  - --perf / --no-perf env=LLAMA_ARG_PERF
  - --escape -e / --no-escape
  - --rope-scaling VALUE env=LLAMA_ARG_ROPE_SCALING_TYPE
  - --rope-scale N env=LLAMA_ARG_ROPE_SCALE
  - --rope-freq-base N env=LLAMA_ARG_ROPE_FREQ_BASE
  - --rope-freq-scale N env=LLAMA_ARG_ROPE_FREQ_SCALE
  - --yarn-orig-ctx N env=LLAMA_ARG_YARN_ORIG_CTX
  - --yarn-ext-factor N env=LLAMA_ARG_YARN_EXT_FACTOR
  - --yarn-attn-factor N env=LLAMA_ARG_YARN_ATTN_FACTOR
  - --yarn-beta-slow N env=LLAMA_ARG_YARN_BETA_SLOW
  - --yarn-beta-fast N env=LLAMA_ARG_YARN_BETA_FAST
  - --kv-offload -kvo / --no-kv-offload -nkvo env=LLAMA_ARG_KV_OFFLOAD
  - --repack / --no-repack -nr env=LLAMA_ARG_REPACK
  - --no-host env=LLAMA_ARG_NO_HOST
  - --cache-type-k -ctk VALUE env=LLAMA_ARG_CACHE_TYPE_K
  - --cache-type-v -ctv VALUE env=LLAMA_ARG_CACHE_TYPE_V
  - --defrag-thold -dt N env=LLAMA_ARG_DEFRAG_THOLD
  - --rpc VALUE repeats env=LLAMA_ARG_RPC
  - --load-mode -lm VALUE env=LLAMA_ARG_LOAD_MODE
  - --lazy-mode -lzm VALUE env=LLAMA_ARG_LAZY_MODE
  - --numa VALUE env=LLAMA_ARG_NUMA
  - --device -dev VALUE env=LLAMA_ARG_DEVICE
  - --list-devices
  - --override-tensor -ot VALUE repeats env=LLAMA_ARG_OVERRIDE_TENSOR
  - --cpu-moe -cmoe env=LLAMA_ARG_CPU_MOE
  - --n-cpu-moe -ncmoe N env=LLAMA_ARG_N_CPU_MOE
  - --n-cpu-ffn -ncffn N env=LLAMA_ARG_N_CPU_FFN
  - --n-gpu-layers --gpu-layers -ngl VALUE env=LLAMA_ARG_N_GPU_LAYERS
  - --split-mode -sm VALUE env=LLAMA_ARG_SPLIT_MODE
  - --tensor-split -ts VALUE env=LLAMA_ARG_TENSOR_SPLIT
  - --main-gpu -mg N env=LLAMA_ARG_MAIN_GPU
  - --fit -fit VALUE env=LLAMA_ARG_FIT
  - --fit-target -fitt VALUE env=LLAMA_ARG_FIT_TARGET
  - --fit-ctx -fitc N env=LLAMA_ARG_FIT_CTX
  - --check-tensors
  - --override-kv VALUE repeats
  - --op-offload / --no-op-offload
  - --lora VALUE repeats
  - --lora-scaled VALUE repeats
  - --control-vector VALUE repeats
  - --control-vector-scaled VALUE repeats
  - --control-vector-layer-range N N
  - --model -m VALUE env=LLAMA_ARG_MODEL
  - --model-url -mu VALUE env=LLAMA_ARG_MODEL_URL
  - --docker-repo -dr VALUE env=LLAMA_ARG_DOCKER_REPO
  - --hf-repo -hf -hfr VALUE env=LLAMA_ARG_HF_REPO
  - --hf-file -hff VALUE env=LLAMA_ARG_HF_FILE
  - --hf-token -hft VALUE env=HF_TOKEN
  - --log-disable
  - --log-file VALUE env=LLAMA_ARG_LOG_FILE
  - --log-jsonl / --no-log-jsonl env=LLAMA_ARG_LOG_JSONL
  - --log-colors VALUE env=LLAMA_ARG_LOG_COLORS
  - --verbose --log-verbose -v
  - --offline env=LLAMA_ARG_OFFLINE
  - --verbosity --log-verbosity -lv N env=LLAMA_ARG_LOG_VERBOSITY
  - --log-prefix / --no-log-prefix env=LLAMA_ARG_LOG_PREFIX
  - --log-timestamps / --no-log-timestamps env=LLAMA_ARG_LOG_TIMESTAMPS
  - --spec-draft-type-k --cache-type-k-draft -ctkd VALUE env=LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K
  - --spec-draft-type-v --cache-type-v-draft -ctvd VALUE env=LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V
  - --samplers VALUE
  - --seed -s N
  - --sampler-seq --sampling-seq VALUE
  - --ignore-eos
  - --temp --temperature N env=LLAMA_ARG_TEMPERATURE
  - --top-k N env=LLAMA_ARG_TOP_K
  - --top-p N env=LLAMA_ARG_TOP_P
  - --min-p N env=LLAMA_ARG_MIN_P
  - --top-nsigma --top-n-sigma N
  - --xtc-probability N
  - --xtc-threshold N
  - --typical --typical-p N
  - --repeat-last-n N
  - --repeat-penalty N env=LLAMA_ARG_REPEAT_PENALTY
  - --presence-penalty N env=LLAMA_ARG_PRESENCE_PENALTY
  - --frequency-penalty N env=LLAMA_ARG_FREQUENCY_PENALTY
  - --dry-multiplier N
  - --dry-base N
  - --dry-allowed-length N
  - --dry-penalty-last-n N
  - --dry-sequence-breaker VALUE repeats
  - --adaptive-target N
  - --adaptive-decay N
  - --dynatemp-range N
  - --dynatemp-exp N
  - --mirostat N
  - --mirostat-lr N
  - --mirostat-ent N
  - --logit-bias -l VALUE repeats
  - --grammar VALUE
  - --grammar-file VALUE
  - --json-schema -j JSON
  - --json-schema-file -jf VALUE
  - --backend-sampling -bs env=LLAMA_ARG_BACKEND_SAMPLING
  - --spec-draft-hf --hf-repo-draft -hfd -hfrd VALUE env=LLAMA_ARG_SPEC_DRAFT_HF_REPO
  - --spec-draft-threads --threads-draft -td N
  - --spec-draft-threads-batch --threads-batch-draft -tbd N
  - --spec-draft-cpu-mask --cpu-mask-draft -Cd VALUE
  - --spec-draft-cpu-range --cpu-range-draft -Crd VALUE
  - --spec-draft-cpu-strict --cpu-strict-draft N
  - --spec-draft-prio --prio-draft N
  - --spec-draft-poll --poll-draft N
  - --spec-draft-cpu-mask-batch --cpu-mask-batch-draft -Cbd VALUE
  - --spec-draft-cpu-strict-batch --cpu-strict-batch-draft N
  - --spec-draft-prio-batch --prio-batch-draft N
  - --spec-draft-poll-batch --poll-batch-draft N
  - --spec-draft-override-tensor --override-tensor-draft -otd VALUE repeats
  - --spec-draft-cpu-moe --cpu-moe-draft -cmoed env=LLAMA_ARG_SPEC_DRAFT_CPU_MOE
  - --spec-draft-n-cpu-moe --spec-draft-ncmoe --n-cpu-moe-draft -ncmoed N env=LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE
  - --spec-draft-n-max N env=LLAMA_ARG_SPEC_DRAFT_N_MAX
  - --spec-draft-n-min N env=LLAMA_ARG_SPEC_DRAFT_N_MIN
  - --spec-synth-len N env=LLAMA_ARG_SPEC_SYNTH_LEN
  - --spec-synth-rates VALUE env=LLAMA_ARG_SPEC_SYNTH_RATES
  - --spec-draft-p-split --draft-p-split N env=LLAMA_ARG_SPEC_DRAFT_P_SPLIT
  - --spec-draft-p-min --draft-p-min N env=LLAMA_ARG_SPEC_DRAFT_P_MIN
  - --spec-draft-backend-sampling / --no-spec-draft-backend-sampling env=LLAMA_ARG_SPEC_DRAFT_BACKEND_SAMPLING
  - --spec-draft-device --device-draft -devd VALUE
  - --spec-draft-ngl --gpu-layers-draft --n-gpu-layers-draft -ngld VALUE env=LLAMA_ARG_N_GPU_LAYERS_DRAFT
  - --spec-draft-model --model-draft -md VALUE env=LLAMA_ARG_SPEC_DRAFT_MODEL
  - --spec-type VALUE repeats env=LLAMA_ARG_SPEC_TYPE
  - --spec-ngram-mod-n-min N
  - --spec-ngram-mod-n-max N
  - --spec-ngram-mod-n-match N
  - --spec-ngram-simple-size-n N
  - --spec-ngram-simple-size-m N
  - --spec-ngram-simple-min-hits N
  - --spec-ngram-map-k-size-n N
  - --spec-ngram-map-k-size-m N
  - --spec-ngram-map-k-min-hits N
  - --spec-ngram-map-k4v-size-n N
  - --spec-ngram-map-k4v-size-m N
  - --spec-ngram-map-k4v-min-hits N
  - --draft --draft-n --draft-max N env=LLAMA_ARG_DRAFT_MAX
  - --draft-min --draft-n-min N env=LLAMA_ARG_DRAFT_MIN
  - --spec-ngram-size-n N
  - --spec-ngram-size-m N
  - --spec-ngram-min-hits N
  - --lookup-cache-static -lcs VALUE
  - --lookup-cache-dynamic -lcd VALUE
  - --kv-unified-per-slot N env=LLAMA_ARG_KV_UNIFIED_PER_SLOT
  - --ctx-checkpoints --swa-checkpoints -ctxcp N env=LLAMA_ARG_CTX_CHECKPOINTS
  - --checkpoint-min-step -cms N env=LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT
  - --cache-ram -cram N env=LLAMA_ARG_CACHE_RAM
  - --kv-unified -kvu / --no-kv-unified -no-kvu env=LLAMA_ARG_KV_UNIFIED
  - --cache-idle-slots / --no-cache-idle-slots env=LLAMA_ARG_CACHE_IDLE_SLOTS
  - --context-shift / --no-context-shift env=LLAMA_ARG_CONTEXT_SHIFT
  - --reverse-prompt -r VALUE repeats
  - --special -sp
  - --warmup / --no-warmup
  - --spm-infill
  - --pooling VALUE env=LLAMA_ARG_POOLING
  - --parallel -np N env=LLAMA_ARG_N_PARALLEL
  - --cont-batching -cb / --no-cont-batching -nocb env=LLAMA_ARG_CONT_BATCHING
  - --mmproj -mm VALUE env=LLAMA_ARG_MMPROJ
  - --mmproj-url -mmu VALUE env=LLAMA_ARG_MMPROJ_URL
  - --mmproj-auto / --no-mmproj --no-mmproj-auto env=LLAMA_ARG_MMPROJ_AUTO
  - --mmproj-offload / --no-mmproj-offload env=LLAMA_ARG_MMPROJ_OFFLOAD
  - --mmproj-device -mmdev VALUE env=MTMD_BACKEND_DEVICE
  - --image-min-tokens N env=LLAMA_ARG_IMAGE_MIN_TOKENS
  - --image-max-tokens N env=LLAMA_ARG_IMAGE_MAX_TOKENS
  - --mtmd-batch-max-tokens N env=LLAMA_ARG_MTMD_BATCH_MAX_TOKENS
  - --video-fps N env=LLAMA_ARG_VIDEO_FPS
  - --video-timestamp-interval N env=LLAMA_ARG_VIDEO_TIMESTAMP_INTERVAL
  - --video-ffmpeg-dir VALUE env=LLAMA_ARG_VIDEO_FFMPEG_DIR
  - --alias -a VALUE repeats env=LLAMA_ARG_ALIAS
  - --tags VALUE repeats env=LLAMA_ARG_TAGS
  - --embd-normalize N
  - --host VALUE env=LLAMA_ARG_HOST
  - --port N env=LLAMA_ARG_PORT
  - --reuse-port env=LLAMA_ARG_REUSE_PORT
  - --path VALUE env=LLAMA_ARG_STATIC_PATH
  - --cors-origins VALUE env=LLAMA_ARG_CORS_ORIGINS
  - --cors-methods VALUE env=LLAMA_ARG_CORS_METHODS
  - --cors-headers VALUE env=LLAMA_ARG_CORS_HEADERS
  - --cors-credentials / --no-cors-credentials env=LLAMA_ARG_CORS_CREDENTIALS
  - --api-prefix VALUE env=LLAMA_ARG_API_PREFIX
  - --ui-config --webui-config JSON env=LLAMA_ARG_UI_CONFIG
  - --ui-config-file --webui-config-file VALUE env=LLAMA_ARG_UI_CONFIG_FILE
  - --ui-mcp-proxy --webui-mcp-proxy / --no-ui-mcp-proxy --no-webui-mcp-proxy env=LLAMA_ARG_UI_MCP_PROXY
  - --tools VALUE env=LLAMA_ARG_TOOLS
  - --tools-runtime VALUE env=LLAMA_ARG_TOOLS_RUNTIME
  - --mcp-servers-config VALUE env=LLAMA_ARG_MCP_SERVERS_CONFIG
  - --mcp-servers-json JSON env=LLAMA_ARG_MCP_SERVERS_JSON
  - --agent -ag / --no-agent -no-ag env=LLAMA_ARG_AGENT
  - --ui --webui / --no-ui --no-webui env=LLAMA_ARG_UI
  - --embedding --embeddings env=LLAMA_ARG_EMBEDDINGS
  - --rerank --reranking env=LLAMA_ARG_RERANKING
  - --api-key VALUE repeats env=LLAMA_API_KEY
  - --api-key-file VALUE repeats env=LLAMA_ARG_API_KEY_FILE
  - --ssl-key-file VALUE env=LLAMA_ARG_SSL_KEY_FILE
  - --ssl-cert-file VALUE env=LLAMA_ARG_SSL_CERT_FILE
  - --chat-template-kwargs JSON env=LLAMA_ARG_CHAT_TEMPLATE_KWARGS
  - --timeout -to N env=LLAMA_ARG_TIMEOUT
  - --sse-ping-interval N env=LLAMA_ARG_SSE_PING_INTERVAL
  - --threads-http N env=LLAMA_ARG_THREADS_HTTP
  - --cache-prompt / --no-cache-prompt env=LLAMA_ARG_CACHE_PROMPT
  - --cache-reuse N env=LLAMA_ARG_CACHE_REUSE
  - --metrics env=LLAMA_ARG_ENDPOINT_METRICS
  - --props env=LLAMA_ARG_ENDPOINT_PROPS
  - --slots / --no-slots env=LLAMA_ARG_ENDPOINT_SLOTS
  - --slot-save-path VALUE
  - --media-path VALUE
  - --models-dir VALUE env=LLAMA_ARG_MODELS_DIR
  - --models-preset VALUE env=LLAMA_ARG_MODELS_PRESET
  - --models-max N env=LLAMA_ARG_MODELS_MAX
  - --models-autoload / --no-models-autoload env=LLAMA_ARG_MODELS_AUTOLOAD
  - --jinja / --no-jinja env=LLAMA_ARG_JINJA
  - --reasoning-format VALUE env=LLAMA_ARG_THINK
  - --reasoning -rea VALUE env=LLAMA_ARG_REASONING
  - --reasoning-effort VALUE env=LLAMA_ARG_REASONING_EFFORT
  - --reasoning-budget N env=LLAMA_ARG_THINK_BUDGET
  - --reasoning-budget-message VALUE env=LLAMA_ARG_THINK_BUDGET_MESSAGE
  - --reasoning-preserve / --no-reasoning-preserve env=LLAMA_ARG_REASONING_PRESERVE
  - --chat-template VALUE env=LLAMA_ARG_CHAT_TEMPLATE
  - --chat-template-file VALUE env=LLAMA_ARG_CHAT_TEMPLATE_FILE
  - --skip-chat-parsing / --no-skip-chat-parsing env=LLAMA_ARG_SKIP_CHAT_PARSING
  - --prefill-assistant / --no-prefill-assistant env=LLAMA_ARG_PREFILL_ASSISTANT
  - --slot-prompt-similarity -sps N
  - --lora-init-without-apply
  - --sleep-idle-seconds N
  - --log-prompts-dir VALUE
  - --embd-gemma-default
  - --fim-qwen-1.5b-default
  - --fim-qwen-3b-default
  - --fim-qwen-7b-default
  - --fim-qwen-7b-spec
  - --fim-qwen-14b-spec
  - --fim-qwen-30b-default
  - --gpt-oss-20b-default
  - --gpt-oss-120b-default
  - --vision-gemma-4b-default
  - --vision-gemma-12b-default
  - --spec-default
  - --license
  - --mlock env=LLAMA_ARG_MLOCK
  - --mmap / --no-mmap env=LLAMA_ARG_MMAP
  - --direct-io -dio / --no-direct-io -ndio env=LLAMA_ARG_DIO
  - --hf-repo-v -hfv -hfrv VALUE env=LLAMA_ARG_HF_REPO_V
  - --hf-file-v -hffv VALUE env=LLAMA_ARG_HF_FILE_V
  - --checkpoint-every-n-tokens -cpent N env=LLAMA_ARG_CHECKPOINT_EVERY_NT
  - --model-vocoder -mv VALUE
  - --tts-use-guide-tokens
