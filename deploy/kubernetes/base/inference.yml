# A StatefulSet so that each replica keeps its models, and the alerts that it has yet to send.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: inference
  labels: &labels
    app.kubernetes.io/name: oddframe
    app.kubernetes.io/component: inference
spec:
  replicas: 2
  serviceName: inference
  podManagementPolicy: Parallel
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: oddframe
          command: [oddframe, serve, --role, inference]
          env:
            - {name: ODDFRAME_DATA_DIR, value: /cache/data}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # No CPU limit: threads are counted from the node's cores, and a quota would stall them.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
      volumes:
        - name: data
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
---
# Headless, so that Prometheus finds every replica by DNS.
apiVersion: v1
kind: Service
metadata:
  name: inference
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: oddframe
    app.kubernetes.io/component: inference
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inference
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: oddframe
      app.kubernetes.io/component: inference
