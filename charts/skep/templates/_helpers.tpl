{{/* The full name of an image. Takes the root context and the image's values. */}}
{{- define "skep.image" -}}
{{- $root := first . }}{{ $image := last . -}}
{{- with $root.Values.registry }}{{ trimSuffix "/" . }}/{{ end -}}
{{- $image.repository -}}
{{- if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default $root.Chart.AppVersion }}{{ end -}}
{{- end }}

{{/* Metadata of what Honeypots still need after an uninstall. */}}
{{- define "skep.kept" -}}
labels: {app.kubernetes.io/name: skep}
annotations: {helm.sh/resource-policy: keep}
{{- end }}
