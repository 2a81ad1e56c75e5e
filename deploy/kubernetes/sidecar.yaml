# Dragoman as a native sidecar (Kubernetes 1.30 or newer), the only way in to an agent that listens on loopback.
# Put your own image in both `image` lines, and then:
#
#   (cat deploy/kubernetes/dragoman.toml; dragoman key my-app) >dragoman.toml
#   kubectl create configmap sample-gateway --from-file dragoman.toml
#   kubectl apply --filename deploy/kubernetes/sidecar.yaml
apiVersion: v1
kind: Service
metadata:
  name: sample
spec:
  selector: {app.kubernetes.io/name: sample}
  ports:
    - {name: http, port: 8700, targetPort: 8700}
---
apiVersion: apps/v1
kind: StatefulSet # the old pod lets go of the store before the new one starts
metadata:
  name: sample
spec:
  replicas: 1 # a second pod would have a store of its own; for replicas, use the Helm chart
  serviceName: sample
  selector:
    matchLabels: {app.kubernetes.io/name: sample}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sample}
    spec:
      # The agent's pause (30 s), the agent's own exit (15 s), and then the gateway's drain and close.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # or each mount would open the store and its secret to the group
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: gateway
          image: registry.example.com/dragoman:0.1.0
          restartPolicy: Always # makes it a sidecar
          # The kubelet and the Service reach the pod's address, never its loopback.
          args: [serve, --config, /etc/dragoman/dragoman.toml, --listen, "0.0.0.0:8700"]
          ports:
            - {name: http, containerPort: 8700}
          # The agent starts only once this passes, so no probe of the gateway depends on the agent.
          startupProbe:
            httpGet: {path: /healthz, port: 8700}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: 8700}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 8700}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /data}
            - {name: config, mountPath: /etc/dragoman, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: agent
          image: registry.example.com/dragoman:0.1.0
          command: [python, -m, dragoman.demo.agent, --listen, "127.0.0.1:8000"]
          # Keeps the pod out of the Service until the agent is up. Only a command can reach loopback.
          readinessProbe:
            exec:
              command: [python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
            periodSeconds: 5
            timeoutSeconds: 5
          # The agent is stopped before its sidecar, so this is the time that running tasks have to finish.
          lifecycle:
            preStop:
              sleep: {seconds: 30}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: config
          configMap: {name: sample-gateway}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 12Gi} # limits.store_bytes, and room for the write-ahead log
