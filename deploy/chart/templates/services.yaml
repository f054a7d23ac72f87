{{- $s := include "clustercontroller.settings" . | fromYaml }}
{{- $served := dict "tunnel" $s.servesTunnel "gateway" $s.servesGateway "offload" .Values.offload.advertise }}
{{- range $name, $isServed := $served }}
{{- if $isServed }}
{{- $service := (get $.Values $name).service }}
---
apiVersion: v1
kind: Service
{{ include "clustercontroller.metadata" (list $ (print "clustercontroller-" $name)) }}
  {{- with $service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  # The label alone decides. A leader that is not ready, for want of one right or CRD, still holds the tree together.
  publishNotReadyAddresses: true
  selector:
    {{- include "clustercontroller.selector" $ | nindent 4 }}
    # Standbys are Ready too. The leader puts this label on its own pod.
    clustercontroller.io/leader: "true"
  ports:
    - name: {{ $name }}
      port: {{ $service.port }}
      targetPort: {{ $name }}
      appProtocol: {{ eq $name "tunnel" | ternary "kubernetes.io/ws" "https" }}
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
{{- end }}
