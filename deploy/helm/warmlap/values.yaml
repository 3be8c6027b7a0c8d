# Built from deploy/container/Containerfile. Agents copy the binary from it into the engine's image.
image:
  repository: warmlap
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

tokens:
  # A Secret with a key for each role below. Without one, the chart makes random tokens and keeps them across upgrades.
  # Tools that only render the chart, such as Argo CD, need one.
  existingSecret: ""
  roles: [admin, submit, agent]

tls:
  # A kubernetes.io/tls Secret, whose certificate names the Service: RELEASE-warmlap.NAMESPACE.svc.
  # Without one, the chart makes an authority and a certificate, and keeps them across upgrades.
  # Tools that only render the chart, such as Argo CD, need one.
  secretName: ""
  # The key in that Secret of the authority that agents trust; empty for the engine image's own roots.
  caKey: ca.crt
  # More names for the certificate that the chart makes, such as a LoadBalancer's.
  hosts: []
  # No TLS, for a service mesh that encrypts by itself.
  plaintext: false

server:
  # For agents of a server that runs elsewhere, set this to false and give its URL and tokens.existingSecret.
  enabled: true
  url: ""
  # The pod waits with its volume mounted and serves nothing, for `warmlap restore`.
  maintenance: false
  args: [] # more options for `warmlap serve`
  env: []
  envFrom: []
  service:
    type: ClusterIP
    port: 7070
    annotations: {}
    # A NodePort or LoadBalancer with tls.plaintext is refused, unless this is true.
    allowPlaintext: false
  # For people and CI. An agent outside the cluster needs HTTP/2 all the way, which a LoadBalancer gives.
  ingress:
    enabled: false
    className: ""
    host: ""
    tlsSecretName: ""
    # The chart tells ingress-nginx to speak TLS to the server and to pass uploads of 2 GiB. Tell another controller here.
    annotations: {}
  persistence:
    existingClaim: ""
    # SQLite needs a block device, not NFS.
    storageClass: ""
    size: 20Gi
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

# One DaemonSet for each entry. An entry needs `vendor` and `image`, and may set any key of agentDefaults.
agents: {}
#  h100:
#    vendor: nvidia # or amd, or none
#    image: docker.io/vllm/vllm-openai:latest
#    gpus: 8
#    nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}

agentDefaults:
  # How many of each node's GPUs the agent holds, busy or not.
  gpus: 1
  # False for an image that has warmlap on its PATH.
  copyBinary: true
  # For a spec's placement.labels, beside pool=NAME.
  labels: {}
  # How long running boots may take to finish when the pod is stopped.
  drainSeconds: 1500
  # A user of the image for jobs, who cannot read the agent's token. The image must start as root.
  runAs: ""
  args: [] # more options for `warmlap agent`
  env: []
  envFrom: [] # such as a Secret with HF_TOKEN, for a spec's `secrets`
  # Volume sources. The data folder has JIT caches and undelivered results; the models' becomes HF_HOME.
  dataVolume: {} # an emptyDir; a hostPath outlives the pod
  modelsVolume: {}
  sharedMemory: 16Gi
  volumes: []
  volumeMounts: []
  resources: {}
  securityContext:
    allowPrivilegeEscalation: false
    capabilities:
      drop: [AUDIT_WRITE, MKNOD, NET_RAW, SETFCAP, SYS_CHROOT]
  podSecurityContext: {}
  # Deployments that span nodes use the pods' own addresses. RDMA usually needs the node's network instead.
  hostNetwork: false
  runtimeClassName: ""
  priorityClassName: ""
  # If empty, the label that the vendor's GPU operator puts on its nodes.
  nodeSelector: {}
  tolerations: [] # beside the one for the vendor's GPU taint
  affinity: {}
  podAnnotations: {}
  maxUnavailable: 25%
