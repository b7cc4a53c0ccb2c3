# kubectl create secret generic undula --from-literal=api-key="$(openssl rand -hex 16)"
# kubectl apply -f docker/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: undula
spec:
  replicas: 2
  selector:
    matchLabels: {app: undula}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app: undula}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40 # the drain below, and 25 s for the requests under way
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: undula
          image: undula:latest # built from docker/Dockerfile, and pushed to your registry
          imagePullPolicy: IfNotPresent
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: UNDULA_API_KEY
              valueFrom:
                secretKeyRef: {name: undula, key: api-key}
            # A pod gets SIGTERM before every proxy has dropped it, so it serves on, and closes each connection
            # after its next answer.
            - {name: UNDULA_DRAIN_SECONDS, value: "10"}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {cpu: "1", memory: 1536Mi} # one worker, with every default limit reached at once
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: undula
spec:
  selector: {app: undula}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: undula
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: undula}
