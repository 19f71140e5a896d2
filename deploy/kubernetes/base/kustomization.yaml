# See docs/deployment.md.
# Put your cameras in oddframe.yml and your image below. Then, from the repository's root:
#   docker build -t REGISTRY/oddframe:TAG . && docker push REGISTRY/oddframe:TAG
#   kubectl create namespace oddframe
#   kubectl -n oddframe create secret generic oddframe \
#     --from-literal=token=$(openssl rand -hex 24) \
#     --from-literal=metrics-token=$(openssl rand -hex 24) \
#     --from-literal=redis-password=$(openssl rand -hex 24)
#   kubectl apply -k deploy/kubernetes/base
#   kubectl -n oddframe get secret oddframe -o jsonpath='{.data.token}' | base64 -d
#   kubectl -n oddframe port-forward service/api 8000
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
