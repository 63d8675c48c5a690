{{/* The full name of an image. Takes the root context and the image's values. */}}
{{- define "skep.image" -}}
{{- $root := first . }}{{ $image := last . -}}
{{- with $root.Values.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{- $image.repository -}}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default $root.Chart.AppVersion }}{{ end -}}
{{- end }}

{{/* An object's labels, as JSON. Takes the root context, and any labels that win over the chart's. */}}
{{- define "skep.labels" -}}
{{- $labels := dict -}}
{{- range concat (list (first .).Values.commonLabels (dict "app.kubernetes.io/name" "skep")) (rest .) -}}
{{- range $key, $value := . }}{{ $_ := set $labels $key $value }}{{ end -}}
{{- end -}}
{{- toJson $labels -}}
{{- end }}

{{/* Not empty if a switch is on. One that is missing, as after `helm upgrade --reuse-values`, is on. */}}
{{- define "skep.on" -}}
{{- if dig "enabled" true (default (dict) .) }}true{{ end -}}
{{- end }}

{{/* Metadata of what Honeypots still need after an uninstall. */}}
{{- define "skep.kept" -}}
labels: {{ include "skep.labels" (list .) }}
annotations: {helm.sh/resource-policy: keep}
{{- end }}

{{/* Not empty if this revision brings both Honeypots and their CRD. Under `helm template`, lookup finds nothing. */}}
{{- define "skep.honeypotsAreHooks" -}}
{{- if and .Values.honeypots (include "skep.on" .Values.crds) -}}
{{- if not (.Capabilities.APIVersions.Has "skep.dev/v1alpha1/Honeypot") -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}true{{ end -}}
{{- end -}}
{{- end -}}
{{- end }}
