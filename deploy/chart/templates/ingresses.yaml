{{- range $name := list "tunnel" "gateway" }}
{{- $ingress := (get $.Values $name).ingress }}
{{- if $ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "clustercontroller.metadata" (list $ (print "clustercontroller-" $name)) }}
  {{- with $ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- /* A link has TLS of its own inside. The gateway's users send their tokens in the outer one. */}}
  {{- if or $ingress.tls (eq $name "gateway") }}
  tls:
    - hosts: [{{ quote $ingress.host }}]
      {{- with $ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - path: {{ quote $ingress.path }}
            pathType: Prefix
            backend:
              service:
                name: clustercontroller-{{ $name }}
                port:
                  name: {{ $name }}
{{- end }}
{{- end }}
