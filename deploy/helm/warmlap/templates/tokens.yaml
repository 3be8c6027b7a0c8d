{{- if not .Values.tokens.existingSecret }}
{{- if not .Values.server.enabled }}
{{- fail "agents of a server that runs elsewhere need tokens.existingSecret, with that server's token under the key agent" }}
{{- end }}
{{- $name := include "warmlap.tokens" . }}
{{- $earlier := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "warmlap.labels" . | nindent 4 }}
  annotations:
    # It stays with the volume, in which these tokens go on working.
    helm.sh/resource-policy: keep
data:
  {{- range .Values.tokens.roles }}
  {{ . }}: {{ get $earlier . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
