{{- $config := fromToml .Values.config }}
{{- with $config.Error }}{{ fail (printf "config: not valid TOML: %s" .) }}{{ end }}
{{- $secret := required "existingSecret: name a Secret with the keys DRAGOMAN_STORE and DRAGOMAN_SECRET" .Values.existingSecret }}
{{- $repository := required "image.repository: say where you pushed the image" .Values.image.repository }}
{{- $scheme := ternary "HTTPS" "HTTP" (hasKey $config "tls") }}
{{- $drain := dig "limits" "drain_seconds" 25 $config | ceil | int }}
{{- $fixed := list (pick $config "workers" "grpc_listen" "public_grpc" "tls") (empty $config.allowed_origins) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dragoman.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "dragoman.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dragoman.selector" . | nindent 8 }}
      annotations:
        # Pods are replaced for the settings that a reload cannot change, and for no others.
        checksum/fixed-settings: {{ toJson $fixed | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # The pause, limits.drain_seconds, and 10 s to close.
      terminationGracePeriodSeconds: {{ add .Values.preStopSeconds $drain 10 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "dragoman.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: {{ printf "%s:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/dragoman/dragoman.toml
            - --listen=0.0.0.0:8700
            {{- if .Values.grpc }}
            - --grpc-listen=0.0.0.0:8701
            {{- end }}
          envFrom:
            - secretRef: {name: {{ $secret | quote }}}
          env:
            # Named one by one, so that a pod without them does not start.
            {{- range list "DRAGOMAN_STORE" "DRAGOMAN_SECRET" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ $secret | quote }}, key: {{ . }}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8700}
            {{- if .Values.grpc }}
            - {name: grpc, containerPort: 8701}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: 8700, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: 8700, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: 8700, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.preStopSeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - {name: config, mountPath: /etc/dragoman, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "dragoman.name" . }}}
        - name: tmp
          emptyDir: {}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
