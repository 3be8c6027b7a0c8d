# A server on this host's loopback, and with a profile an agent beside it. In this folder:
#
#   docker compose up --detach --build
#   echo "WARMLAP_AGENT_TOKEN=$(docker compose exec -T server warmlap token create --role agent)" >>.env
#   echo "ENGINE_IMAGE=docker.io/vllm/vllm-openai:latest" >>.env
#   docker compose --profile nvidia up --detach --build       # or amd, or cpu
#
# compose.tls.yaml opens the server to other hosts.
name: warmlap

x-agent: &agent
  image: warmlap-agent
  build:
    context: .
    dockerfile: agent.Containerfile
    args:
      WARMLAP_IMAGE: ${WARMLAP_IMAGE:-warmlap}
      ENGINE_IMAGE: ${ENGINE_IMAGE:-docker.io/vllm/vllm-openai:latest}
  # Change these two together: after the drain, the agent needs time to stop its engines.
  command: [agent, --drain-timeout, 25m]
  stop_grace_period: 28m
  environment:
    WARMLAP_SERVER: http://server:7070
    WARMLAP_TOKEN: ${WARMLAP_AGENT_TOKEN:-}
    WARMLAP_NODE_NAME: ${WARMLAP_NODE_NAME:-compose}
    HF_HOME: /models
    HF_TOKEN:
  volumes:
    - agent:/var/lib/warmlap-agent
    - ${MODELS:-models}:/models
  init: true
  # The ranks of one engine talk through shared memory.
  shm_size: 16gb
  restart: unless-stopped
  depends_on:
    server:
      condition: service_healthy

services:
  server:
    image: ${WARMLAP_IMAGE:-warmlap}
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    environment:
      # Only this host and the agent's container can reach the port.
      WARMLAP_ALLOW_PLAINTEXT: "true"
    ports:
      - 127.0.0.1:${WARMLAP_PORT:-7070}:7070
    volumes:
      - server:/var/lib/warmlap
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    restart: unless-stopped
    healthcheck:
      # The image has no HTTP client, and this works with TLS too.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/7070"]
      interval: 10s
      start_period: 30s

  agent-nvidia:
    <<: *agent
    profiles: [nvidia]
    ulimits:
      memlock: -1
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  agent-amd:
    <<: *agent
    profiles: [amd]
    ulimits:
      memlock: -1
    devices: [/dev/kfd, /dev/dri]
    group_add: [video]

  agent-cpu:
    <<: *agent
    profiles: [cpu]

volumes:
  server:
  agent:
  models:
