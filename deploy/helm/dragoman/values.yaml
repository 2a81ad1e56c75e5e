image:
  repository: "" # required: where you pushed the image of deploy/Dockerfile
  tag: "" # the chart's appVersion, when empty
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: the name of a Secret with the keys DRAGOMAN_STORE (postgresql://…) and DRAGOMAN_SECRET.
# Its other keys become variables too: DRAGOMAN_ADMIN_TOKEN, and whatever `{ env = "NAME" }` names in the configuration.
existingSecret: ""

# Required: the text of dragoman.toml, as from `--set-file config=dragoman.toml`. It needs an agent, and a way to
# authenticate or `auth = "passthrough"`. The chart overrides `listen` and `store`. Running pods reload a change.
config: ""

replicas: 2
grpc: false # also serve gRPC, on port 8701

# How long a stopping pod goes on taking calls, while Services and ingresses learn that it is leaving.
preStopSeconds: 10
# Pods that a node drain may take at once.
maxUnavailable: 1

service:
  type: ClusterIP
  annotations: {}

# A worker uses one core at most. There is no CPU limit, because throttling delays every call in the pod.
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}

env: [] # such as OTEL_EXPORTER_OTLP_ENDPOINT
volumes: [] # for certificates and a registry
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
