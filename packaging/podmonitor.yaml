# For the Prometheus Operator: scrapes the pods of daemonset.yaml with their token. Your Prometheus
# may select PodMonitors by a label, which then belongs under `metadata`.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: memleak-gpu
  namespace: memleak-gpu
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: memleak-gpu
  podMetricsEndpoints:
    - port: http
      path: /metrics
      interval: 30s
      # Our `container` label names the watched container, and must not give way to the watcher's.
      honorLabels: true
      authorization:
        credentials: {name: memleak-gpu-token, key: token}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: container}
