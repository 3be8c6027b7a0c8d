# Listed variants only, in a container, on a node with eight MI355X.
name: glm-on-atom
image: rocm/atom:latest
mounts: ["/models:/models"]
command: |
  AITER_LOG_LEVEL=WARNING python -m atom.entrypoints.openai_server --model amd/GLM-5.2-MXFP4 -tp 8
env: {HF_HOME: /models}
placement: {gpu: MI355X}
workload: {isl: 8k, osl: 1k, concurrency: 64, requests: 192}
accuracy: {task: gsm8k, api: chat, limit: 400, min_score: 0.5}
budget: {time: 16h, queue: 30m}
variants:
  - name: fp8-kv
    add: --kv_cache_dtype fp8
  - name: fp8-attention-weights
    add: |
      --online_quant_config '{"global_quant_config":"ptpc_fp8","exclude_layer":["lm_head","*.mlp.gate","*expert*"]}'
  - name: quick-reduce
    env: {AITER_QUICK_REDUCE_QUANTIZATION: INT4}
sweep: {concurrency: [1, 4, 16, 64]}
