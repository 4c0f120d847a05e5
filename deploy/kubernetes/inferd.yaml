# Stateless replicas that serve the repository on a volume. Set the image and the claim's name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inferd
  labels: &labels
    app.kubernetes.io/name: inferd
spec:
  # No `replicas`: the autoscaler owns that number.
  selector:
    matchLabels: *labels
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
        prometheus.io/path: /metrics
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than the delay and the timeout below, and the 3 s that cancelling may take.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      containers:
        - name: inferd
          image: localhost/inferd:0.1.0
          args:
            - --model-repository=/models
            - --listen=0.0.0.0:8000
            - --listen=0.0.0.0:8001
            - --listen=0.0.0.0:8002
            - --log-format=json
            # Calls keep coming for some seconds after SIGTERM.
            - --drain-delay=10s
            - --drain-timeout=20s
            # A Service balances connections, so gRPC clients find new replicas only by reconnecting.
            - --max-connection-age=5m
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          # The ports open once the models are loaded, which may take up to 10 minutes here.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # The number of workers and --max-memory follow these limits.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: spill, mountPath: /var/tmp}
      volumes:
        # Uploads, and weights that are not packed, wait here and not in memory.
        - name: spill
          emptyDir: {}
        - name: models
          persistentVolumeClaim: {claimName: inferd-models, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: inferd
  labels: &labels
    app.kubernetes.io/name: inferd
spec:
  selector: *labels
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
    - {name: grpc, port: 8001, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: inferd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: inferd}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inferd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: inferd
