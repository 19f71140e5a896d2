# Nothing serves, and the API's pod idles with its volume, for `oddframe restore`. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]

replicas:
  - {name: ingest, count: 0}
  - {name: inference, count: 0}
  - {name: redis, count: 0}

patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: api
      spec:
        template:
          spec:
            containers:
              - name: oddframe
                command: [sleep, infinity]
                startupProbe: null
                livenessProbe: null
                readinessProbe: null
