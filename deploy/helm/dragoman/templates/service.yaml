apiVersion: v1
kind: Service
metadata:
  {{- include "dragoman.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "dragoman.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8700, targetPort: http}
    {{- if .Values.grpc }}
    - {name: grpc, port: 8701, targetPort: grpc}
    {{- end }}
