# Nothing serves, and the API's pod idles with its volume, for `oddframe restore`.
#   kubectl -n oddframe exec deploy/api -- oddframe backup - > site.tar
# To restore that into an empty volume, as docs/operations.md describes:
#   kubectl apply -k deploy/kubernetes/restore
#   kubectl -n oddframe rollout status deploy/api
#   kubectl -n oddframe exec -i deploy/api -- oddframe restore - < site.tar
#   kubectl apply -k deploy/kubernetes/base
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
