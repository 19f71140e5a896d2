# What the three roles have in common. A patch ignores its own kind and name when it has a target.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: role
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # A Service named oddframe would otherwise set ODDFRAME_PORT to a tcp:// address.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start would open each private file to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: oddframe
          image: oddframe
          env:
            - {name: ODDFRAME_REDIS, value: "redis://redis:6379"}
            - {name: ODDFRAME_REDIS_PASSWORD_FILE, value: /secrets/redis-password}
            - {name: ODDFRAME_TOKEN_FILE, value: /secrets/token}
            - {name: ODDFRAME_METRICS_TOKEN_FILE, value: /secrets/metrics-token}
            - {name: HOME, value: /tmp}
          ports:
            - {name: http, containerPort: 8000}
          # An upgrade migrates the database before the API answers.
          startupProbe:
            httpGet: {path: "/healthz?storage=false", port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # Not /readyz: a restart mends neither an absent Redis nor a full disk.
          livenessProbe:
            httpGet: {path: "/healthz?storage=false", port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: secrets
          secret:
            secretName: oddframe
            defaultMode: 0440
            items:
              - {key: token, path: token}
              - {key: metrics-token, path: metrics-token}
              - {key: redis-password, path: redis-password}
