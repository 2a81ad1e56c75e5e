apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dragoman.metadata" . | nindent 2 }}
data:
  dragoman.toml: {{ required "config: give the gateway's configuration, with --set-file config=dragoman.toml" .Values.config | quote }}
