# One NVIDIA GPU for each inference replica. The cluster needs NVIDIA's device plugin.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]

images:
  # Built with --build-arg DEVICE=gpu. Set newName to where you pushed it.
  - name: oddframe-gpu
    newTag: 0.4.0

patches:
  - path: inference.yml
