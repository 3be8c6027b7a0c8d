# The same command in two images. workflow.yml builds them, and sets both tags.
name: qwen3-8b
kind: compare
command: vllm serve Qwen/Qwen3-8B --max-model-len 4096
image: engine:base
variants:
  - name: pull-request
    image: engine:candidate
placement: {labels: {ci: images}} # the agent on the node that builds them has --label ci=images
workload: {isl: 1024, osl: 256, concurrency: 32}
budget: {time: 2h, queue: 1h}
