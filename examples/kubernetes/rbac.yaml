# The least that the server needs. It names whatever is missing when it starts.
apiVersion: v1
kind: Namespace
metadata: {name: offerpack}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: offerpack, namespace: offerpack}
---
# A node's offer is what every pod on it leaves, in whatever namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: offerpack}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  # Its uid tells this cluster from another.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: offerpack}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: offerpack}
subjects:
  - {kind: ServiceAccount, name: offerpack, namespace: offerpack}
---
# `patch` removes our finalizer, sets deadlines, and tells a gang's members where the others are.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: offerpack, namespace: offerpack}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [pods/log, resourcequotas], verbs: [get]}
  # For a job's files and `exec`, and for its variables, which stay out of its pod's spec.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  # So that one server at a time acts on a store's pods.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: offerpack, namespace: offerpack}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: offerpack}
subjects:
  - {kind: ServiceAccount, name: offerpack, namespace: offerpack}
