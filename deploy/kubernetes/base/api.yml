apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  labels: &labels
    app.kubernetes.io/name: oddframe
    app.kubernetes.io/component: api
spec:
  # It owns the SQLite database, so there is never a second, even during an update.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: oddframe
          command: [oddframe, serve, --role, api]
          env:
            - {name: ODDFRAME_CONFIG, value: /etc/oddframe/oddframe.yml}
          envFrom:
            - secretRef: {name: oddframe-cameras, optional: true}
          # Not /readyz: with Redis away or the disk full, the console has to stay in reach to say so.
          readinessProbe:
            httpGet: {path: "/healthz?storage=false", port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/oddframe, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: oddframe-data}
        - name: cache
          emptyDir: {}
        - name: config
          configMap: {name: oddframe-config}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector:
    app.kubernetes.io/name: oddframe
    app.kubernetes.io/component: api
  ports:
    - {name: http, port: 8000, targetPort: http}
---
# Scores, media and search each keep up to 10 GB by default. SQLite's WAL does not work on NFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: oddframe-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 40Gi}
