{{/* What the values add up to, as YAML. Read it with `include "clustercontroller.settings" . | fromYaml`. */}}
{{- define "clustercontroller.settings" -}}
{{- $v := .Values }}
{{- $isRoot := eq ($v.clusterName | default "root") "root" }}
{{- $wantsGateway := eq (toString $v.gateway.enabled) "auto" | ternary $isRoot $v.gateway.enabled }}
isRoot: {{ $isRoot }}
servesTunnel: {{ or $isRoot $v.tunnel.enabled }}
servesGateway: {{ and $wantsGateway (has "gateway" $v.modules) }}
servesOffload: {{ and $v.offload.enabled (has "offload" $v.modules) }}
peers: {{ and (has "peering" $v.modules) (has "advertise" $v.modules) (has "offload" $v.modules) }}
tokenSecret: {{ $v.joinToken | empty | ternary $v.existingTokenSecret.name "clustercontroller-join" | quote }}
tokenKey: {{ $v.joinToken | empty | ternary $v.existingTokenSecret.key "token" | quote }}

{{- $tunnel := "" }}
{{- with $v.tunnel.ingress }}
{{- if .enabled }}{{ $tunnel = printf "%s://%s%s" (.tls | ternary "wss" "ws") .host (trimSuffix "/" .path) }}{{ end }}
{{- end }}
tunnelAddress: {{ $v.tunnel.advertise | default $tunnel | quote }}

{{- $gateway := printf "clustercontroller-gateway.%s.svc:%d" .Release.Namespace (int $v.gateway.service.port) }}
{{- with $v.gateway.ingress }}
{{- if .enabled }}{{ $gateway = printf "https://%s%s" .host (trimSuffix "/" .path) }}{{ end }}
{{- end }}
gatewayAddress: {{ $v.gateway.advertise | default $gateway | quote }}
{{- end }}
