apiVersion: v1
kind: Service
{{ include "clustercontroller.metadata" (list . "clustercontroller-metrics") }}
    app.kubernetes.io/component: metrics
spec:
  # Every replica is scraped, and one that cannot join most of all.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "clustercontroller.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8289, targetPort: metrics}
{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "clustercontroller.metadata" (list . "clustercontroller") }}
    {{- with .Values.metrics.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "clustercontroller.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.metrics.serviceMonitor.interval }}
{{- end }}
{{- if .Values.metrics.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "clustercontroller.metadata" (list . "clustercontroller") }}
    {{- with .Values.metrics.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | required "the chart lacks files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
