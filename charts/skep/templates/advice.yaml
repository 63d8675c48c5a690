# Warns of what a Honeypot may say, but what its owner cannot have meant. It refuses nothing.
{{- $applied := "%s.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: skep-advice
  labels: {{ include "skep.labels" (list $) }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [skep.dev], apiVersions: [v1alpha1], resources: [honeypots], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: a-new-spec
      expression: >-
        request.operation == 'CREATE' || object.spec != oldObject.spec
        || {{ printf $applied "object" }}.contains('":null')
        && {{ printf $applied "object" }} != {{ printf $applied "oldObject" }}
  variables:
    # A key with no value is dropped before admission, and shows only in kubectl's note of what was applied.
    - name: empty
      expression: >-
        ['ssh', 'mcp', 'internet', 'fetch'].filter(key, {{ printf $applied "object" }}.contains('"' + key + '":null'))
    - {name: alerts, expression: object.spec.alerts}
    # The defaults are the CRD's, of this release and the first.
    - name: tuned
      expression: >-
        (sets.equivalent(variables.alerts.events + ['bait.used'], ['session.opened', 'bait.read', 'bait.used'])
          ? [] : ['alerts.events'])
        + (size(variables.alerts.exceptSources) == 0 ? [] : ['alerts.exceptSources'])
        + (variables.alerts.cooldown == '10m' ? [] : ['alerts.cooldown'])
    - name: rules
      expression: "has(object.spec.ssh) ? object.spec.ssh.logins : []"
    # Lists with an entry for each rule, so that indexOf finds the first rule that covers another.
    - name: pairs
      expression: variables.rules.map(r, string(r.user) + '\n' + string(r.password))
    - name: anyPassword
      expression: "variables.rules.map(r, r.password == '*' ? '=' + string(r.user) : '')"
    - name: anyUser
      expression: "variables.rules.map(r, r.user == '*' ? '=' + string(r.password) : '')"
    - name: anyone
      expression: variables.pairs.indexOf('*\n*')
    # For each rule, its position and those of the earlier rules that cover it. One expression may not cost enough to
    # search for all 1024 rules, so each takes a quarter. Kubernetes 1.31 has no way to count but a list.
    - name: quarter
      expression: {{ until 256 | toJson | quote }}
    {{- range $quarter := until 4 }}
    - name: covered{{ $quarter }}
      expression: >-
        variables.quarter.map(i, i + {{ mul $quarter 256 }}).map(i, i < size(variables.rules), [i] + [
          variables.anyone,
          variables.pairs.indexOf(variables.pairs[i]),
          variables.anyPassword.indexOf('=' + string(variables.rules[i].user)),
          variables.anyUser.indexOf('=' + string(variables.rules[i].password))
        ].filter(earlier, earlier >= 0 && earlier < i))
    {{- end }}
    - name: dead
      expression: >-
        (variables.covered0 + variables.covered1 + variables.covered2 + variables.covered3).filter(it, size(it) > 1)
  validations:
    - expression: size(variables.empty) == 0
      messageExpression: >-
        variables.empty[0] + ' has no value, so it is off: write `' + variables.empty[0] + ': {}` to turn it on'
    - expression: >-
        has(variables.alerts.webhookSecret) || size(variables.alerts.?destinations.orValue([])) > 0
        || size(variables.tuned) == 0
      messageExpression: >-
        'no alert is sent without alerts.webhookSecret or alerts.destinations, so setting '
        + variables.tuned.join(' and ') + ' has no effect: name a Secret there whose key url holds your webhook'
    - expression: size(variables.dead) == 0
      message: a rule in ssh.logins can never match, since an earlier one covers it; move it up, or remove it
      messageExpression: >-
        'ssh.logins[' + string(variables.dead[0][0]) + '] can never match, since ssh.logins['
        + string(variables.dead[0][1]) + '] covers it and the first match decides: move it up, or remove it'
        + (size(variables.dead) == 1 ? '' : ' (' + string(size(variables.dead)) + ' rules can never match)')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: skep-advice
  labels: {{ include "skep.labels" (list $) }}
spec:
  policyName: skep-advice
  validationActions: [Warn]
