# kubectl apply -k deploy/kubernetes/base, once the secret exists. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: oddframe

resources:
  - redis.yml
  - api.yml
  - ingest.yml
  - inference.yml

images:
  # Set newName to where you pushed the image.
  - name: oddframe
    newTag: 0.4.0

configMapGenerator:
  - name: oddframe-config
    files: [oddframe.yml]

patches:
  - path: role.yml
    target:
      labelSelector: app.kubernetes.io/component in (api, ingest, inference)
