# One server, with its store on a volume. Apply rbac.yaml first, and name the image that you built
# from the Containerfile. It listens on the pod's loopback, for `kubectl exec` and `port-forward`.
# To put it behind a Service, set server.host and mount a certificate for server.tls_cert.
apiVersion: v1
kind: ConfigMap
metadata: {name: offerpack, namespace: offerpack}
data:
  offerpack.toml: |
    [mesos]
    user = "operator"  # The operator's name, on any kind of cluster.

    [kubernetes]
    image = "debian:stable-slim"
    pod_template = "/etc/offerpack/pod.yaml"
  pod.yaml: |
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes:
        - {name: shm, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: offerpack, namespace: offerpack}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: offerpack, namespace: offerpack}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: offerpack}}
  template:
    metadata: {labels: {app.kubernetes.io/name: offerpack}}
    spec:
      serviceAccountName: offerpack
      # Or a Service named offerpack would set OFFERPACK_ variables of its own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: registry.example.com/offerpack:0.1.0
          args: [serve, --kubernetes, in-cluster, --config, /etc/offerpack/offerpack.toml]
          resources: {requests: {cpu: "1", memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/offerpack}
            - {name: state, mountPath: /var/lib/offerpack}
      volumes:
        - {name: settings, configMap: {name: offerpack}}
        - {name: state, persistentVolumeClaim: {claimName: offerpack}}
