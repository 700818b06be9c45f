apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamcot-scorer
spec:
  replicas: 3 # Those beyond the number of partitions stand by.
  selector:
    matchLabels: {app.kubernetes.io/name: streamcot, app.kubernetes.io/component: scorer}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamcot, app.kubernetes.io/component: scorer}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: streamcot
          image: streamcot
          args: [run, /etc/streamcot/streamcot.yaml, --role, scorer]
          envFrom:
            - secretRef: {name: streamcot, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamcot, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: streamcot-settings}}
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}} # for compiling a registry's Protobuf schemas
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamcot-scorer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: streamcot, app.kubernetes.io/component: scorer}
