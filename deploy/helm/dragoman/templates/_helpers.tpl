{{- define "dragoman.name" -}}
{{ ternary .Release.Name (printf "%s-dragoman" .Release.Name) (contains "dragoman" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "dragoman.selector" -}}
app.kubernetes.io/name: dragoman
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dragoman.metadata" -}}
name: {{ include "dragoman.name" . }}
labels:
  {{- include "dragoman.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
