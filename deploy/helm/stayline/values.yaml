image:
  # Required: where you pushed the image built from deploy/Dockerfile.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The name of a Secret that holds STAYLINE_DATABASE, STAYLINE_SECRET and STAYLINE_API_KEY. Its other
# keys, such as OPENAI_API_KEY, become variables too.
secret: stayline

# The text of stayline.toml: --set-file config=stayline.toml. It goes into a Secret of its own.
# A pod's grace period follows its [server] drain_timeout.
config: ""

# MODULE:NAME of your Python agents, which your image must hold.
app: ""

replicas: 2
# In each pod. A worker uses up to one core.
workers: 2
# How long a stopping pod goes on serving, while load balancers learn that it is going.
preStopSeconds: 5
# How long a pod may take to fetch and load its models.
startupSeconds: 600

# A CPU limit would stall every call in a pod at once, so there is none.
resources:
  requests:
    cpu: "2"
    memory: 4Gi

workspaces:
  # Makes a StatefulSet with a volume for each pod, and lets its pods make namespaces. It needs
  # Kubernetes 1.33, and a namespace at the Pod Security level "privileged".
  enabled: false
  storage: 50Gi
  storageClass: ""

service:
  type: ClusterIP
  port: 8470
  annotations: {}

ingress:
  # An Ingress is made if this is set. Name the same host in the config's public_url.
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

# Made by you, for a cloud's workload identity, say.
serviceAccountName: ""
env: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
