# One server, with its store on a volume. It makes a certificate for itself on its first start.
# To use your own, mount it and name it under [server].
apiVersion: v1
kind: ConfigMap
metadata: {name: offerpack, namespace: offerpack}
data:
  offerpack.toml: |
    [mesos]
    user = "operator"  # The operator's name, on any kind of cluster.

    [server]
    host = "0.0.0.0"
    tls_cert = "/var/lib/offerpack/tls.crt"
    tls_key = "/var/lib/offerpack/tls.key"

    [kubernetes]
    scheduler_names = ["offerpack"]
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
      initContainers:
        - name: certificate
          image: offerpack
          workingDir: /var/lib/offerpack
          command:
            - sh
            - -ec
            - |
              openssl x509 -in tls.crt -noout -checkend 86400 2>/dev/null ||
                openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
                  -subj /CN=offerpack -keyout tls.key -out tls.crt \
                  -addext subjectAltName=DNS:localhost,IP:127.0.0.1,DNS:offerpack.offerpack.svc
              cat /etc/ssl/certs/ca-certificates.crt tls.crt >trusted.crt
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: state, mountPath: /var/lib/offerpack}]
      containers:
        - name: server
          image: offerpack
          args: [serve, --kubernetes, in-cluster, --config, /etc/offerpack/offerpack.toml]
          # So that `kubectl exec deploy/offerpack -- offerpack jobs` trusts the server.
          env: [{name: SSL_CERT_FILE, value: /var/lib/offerpack/trusted.crt}]
          ports: [{name: https, containerPort: 7410}]
          # It is not ready while the API server is away, but a restart would not help.
          readinessProbe: {httpGet: {scheme: HTTPS, port: https, path: /health}, timeoutSeconds: 5}
          startupProbe: {tcpSocket: {port: https}, periodSeconds: 2, failureThreshold: 300}
          livenessProbe: {tcpSocket: {port: https}, failureThreshold: 6}
          resources: {requests: {cpu: "1", memory: 1Gi}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/offerpack}
            - {name: state, mountPath: /var/lib/offerpack}
      volumes:
        - {name: settings, configMap: {name: offerpack}}
        - {name: state, persistentVolumeClaim: {claimName: offerpack}}
---
apiVersion: v1
kind: Service
metadata: {name: offerpack, namespace: offerpack}
spec:
  selector: {app.kubernetes.io/name: offerpack}
  ports: [{name: https, port: 443, targetPort: https}]
