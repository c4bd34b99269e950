# Build the Containerfile, push the image, and name it here. Then: kubectl apply -k examples/kubernetes
images:
  - {name: offerpack, newName: registry.example.com/offerpack, newTag: 0.1.0}
resources: [rbac.yaml, scheduler.yaml, deployment.yaml]
