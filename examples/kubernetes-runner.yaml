# An account with all that the Kubernetes runner needs, for jobs in the namespace shop.
apiVersion: v1
kind: ServiceAccount
metadata: {name: fleetcore-runner, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: fleetcore-runner}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: fleetcore-runner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetcore-runner}
subjects:
  - {kind: ServiceAccount, name: fleetcore-runner, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fleetcore-runner, namespace: shop}
rules:
  - {apiGroups: [""], resources: [pods, services], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  # For templates, and for a registry's credentials.
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # For logs and signals.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: fleetcore-runner, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetcore-runner}
subjects:
  - {kind: ServiceAccount, name: fleetcore-runner, namespace: shop}
