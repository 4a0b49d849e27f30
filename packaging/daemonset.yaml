# One watcher on each node. It starts once the secret memleak-gpu-token exists: see docs/monitoring.md.
apiVersion: v1
kind: Namespace
metadata:
  name: memleak-gpu
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: memleak-gpu
  namespace: memleak-gpu
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: memleak-gpu
  template:
    metadata:
      labels:
        app.kubernetes.io/name: memleak-gpu
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      hostPID: true
      # NVML comes from NVIDIA's runtime, which is not the default from GPU Operator 25.10. Take this
      # line out on a cluster that has no such RuntimeClass.
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
      containers:
        - name: memleak-gpu
          # Build it from packaging/Dockerfile, push it to your registry, and put its name here.
          image: memleak-gpu
          # Reports hold users' source lines, so they stay out of the pod's log.
          args: ["--all", "--standby", "--listen", "0.0.0.0:9464",
                 "--token-file", "/etc/memleak-gpu/token", "--output", "/dev/null", "15"]
          ports:
            - name: http
              containerPort: 9464
          # Only a privileged container shares the node's cgroup namespace under cgroup v2.
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 15
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: token, mountPath: /etc/memleak-gpu, readOnly: true}
      volumes:
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: token
          secret: {secretName: memleak-gpu-token, defaultMode: 0400}
---
# A second guard. It does not replace the token: a node's own users can always reach its pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: memleak-gpu
  namespace: memleak-gpu
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: memleak-gpu
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: 9464
