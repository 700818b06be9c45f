# Any number of scorers and their one learner; see docs/fleet.md.
#   kubectl apply -k config/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [learner.yaml, scorers.yaml]
images:
  - {name: streamcot, newName: registry.example.com/streamcot, newTag: latest}
# Its name gets a hash of the settings, so a change to them restarts both roles.
configMapGenerator:
  - {name: streamcot-settings, files: [streamcot.yaml]}
