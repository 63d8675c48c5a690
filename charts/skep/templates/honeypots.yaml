{{- /*
Honeypots are plain objects of the release, with one exception. Helm refuses a release that has an object of a kind
that is not served yet, so the revision that brings the CRD makes them in hooks, marked as the release's own, and lists
them in a ConfigMap. The next upgrade adopts them, and drops the list. Helm does not know what a hook made, though, so
that upgrade needs hooks again for those that it changes or removes.
*/}}

{{- /* Takes the root context, a Honeypot, and the annotations that make it a hook. */}}
{{- define "skep.honeypotHook" }}
{{- $release := (first .).Release }}
{{- $owner := dict "meta.helm.sh/release-name" $release.Name "meta.helm.sh/release-namespace" $release.Namespace }}
{{- $marks := dict "labels" (dict "app.kubernetes.io/managed-by" "Helm") "annotations" (merge $owner (last .)) }}
---
{{ mergeOverwrite (deepCopy (index . 1)) (dict "metadata" $marks) | include "skep.honeypot" }}
{{- end }}

{{- /* JSON keeps quotes and empty maps as they were given. */}}
{{- define "skep.honeypot" -}}
apiVersion: skep.dev/v1alpha1
kind: Honeypot
metadata: {{ toJson .metadata }}
spec: {{ toJson .spec }}
{{- end }}

{{- $wanted := dict }}
{{- range .Values.honeypots }}
  {{- $namespace := default $.Release.Namespace .namespace }}
  {{- $key := printf "%s.%s" $namespace .name }}
  {{- if hasKey $wanted $key }}{{ fail (printf "honeypots has %s/%s twice" $namespace .name) }}{{ end }}
  {{- $labels := include "skep.labels" (list $ .labels) | fromJson }}
  {{- $metadata := dict "name" .name "namespace" $namespace "labels" $labels }}
  {{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
  {{- $_ := set $wanted $key (dict "metadata" $metadata "spec" .spec) }}
{{- end }}

{{- $list := "skep-unadopted-honeypots" }}
{{- if include "skep.honeypotsAreHooks" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $list }}
  namespace: {{ .Release.Namespace }}
  labels: {{ include "skep.labels" (list $) }}
data:
  {{- range $key, $honeypot := $wanted }}
  {{ quote $key }}: {{ toJson $honeypot | sha256sum | quote }}
  {{- end }}
  {{- range $wanted }}
    {{- include "skep.honeypotHook" (list $ . (dict "helm.sh/hook" "post-install,post-upgrade,post-rollback")) }}
  {{- end }}
{{- else }}
  {{- range $wanted }}
---
{{ include "skep.honeypot" . }}
  {{- end }}

  {{- $unadopted := dict }}
  {{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "skep.dev/v1alpha1/Honeypot") }}
    {{- $unadopted = (lookup "v1" "ConfigMap" .Release.Namespace $list).data }}
  {{- end }}
  {{- $isHelm3 := hasPrefix "v3." .Capabilities.HelmVersion.Version }}
  {{- $hook := dict "helm.sh/hook" "pre-upgrade" }}
  {{- /* A hook that ends by deleting its object. Helm 3 cannot make one that exists, so it begins that way too. */}}
  {{- $policy := ternary "before-hook-creation,hook-succeeded" "hook-succeeded" $isHelm3 }}
  {{- $deleting := merge (dict "helm.sh/hook-delete-policy" $policy "helm.sh/hook-weight" "-1") $hook }}
  {{- range $key, $digest := $unadopted }}
    {{- $place := splitList "." $key }}
    {{- $live := lookup "skep.dev/v1alpha1" "Honeypot" (first $place) (last $place) }}
    {{- $honeypot := get $wanted $key }}
    {{- $isOurs := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name }}
    {{- $wasApplied := false }}
    {{- range ($live.metadata).managedFields }}
      {{- if and (eq .operation "Apply") (not .subresource) }}{{ $wasApplied = true }}{{ end }}
    {{- end }}
    {{- if or (not $isOurs) (eq $digest (toJson $honeypot | sha256sum)) }}
      {{- /* Nothing to do. */}}
    {{- else if not (or $isHelm3 $wasApplied) }}
      {{- /* Without server-side apply, Helm 4 would have to delete it first too, but does not wait for a finalizer. */}}
      {{- fail (printf "Helm has not adopted the Honeypot %s yet: upgrade once with the same honeypots and commonLabels as before, then change or remove it" (join "/" $place)) }}
    {{- else if not $honeypot }}
      {{- $removed := dict "metadata" (pick $live.metadata "name" "namespace" "labels") "spec" $live.spec }}
      {{- include "skep.honeypotHook" (list $ $removed $deleting) }}
    {{- else if $isHelm3 }}
      {{- /*
      Helm 3 would adopt it as it is, so it is made anew. A copy that no operator takes up goes first, so that a spec
      which the API server refuses stops the upgrade before anything is deleted.
      */}}
      {{- $trial := dict "name" (printf "trial-%s" (trunc 12 $digest)) "labels" (dict "skep.dev/shard" "trial") }}
      {{- $trial = mergeOverwrite (deepCopy $honeypot) (dict "metadata" $trial) }}
      {{- include "skep.honeypotHook" (list $ $trial $deleting) }}
      {{- include "skep.honeypotHook" (list $ $honeypot $hook) }}
    {{- end }}
  {{- end }}
{{- end }}
