apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamcot-learner
spec:
  replicas: 1 # A second one would stop with a message.
  serviceName: streamcot
  podManagementPolicy: Parallel # Under the default, a pod that is not ready is never replaced by a mended one.
  selector:
    matchLabels: {app.kubernetes.io/name: streamcot, app.kubernetes.io/component: learner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamcot, app.kubernetes.io/component: learner}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60 # It ends with a snapshot.
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: streamcot
          image: streamcot
          args: [run, /etc/streamcot/streamcot.yaml, --role, learner, --state, /state/learner]
          envFrom:
            - secretRef: {name: streamcot, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/streamcot, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: streamcot-settings}}
        - {name: tmp, emptyDir: {sizeLimit: 64Mi}} # for compiling a registry's Protobuf schemas
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
# Names every pod of both roles, so that Prometheus scrapes them as one job.
apiVersion: v1
kind: Service
metadata:
  name: streamcot
  labels: {app.kubernetes.io/name: streamcot}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A pod that waits for Kafka has the most to tell.
  selector: {app.kubernetes.io/name: streamcot}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
