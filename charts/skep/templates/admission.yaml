# Whoever steals a listener's token can make pods. This lets them make sandboxes and nothing else.
# It mirrors src/pods/shape.rs; what differs between Honeypots is in the sandbox namespace's annotations.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: skep-listener
  {{- include "skep.kept" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions: [{key: skep.dev/sandbox, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: by-a-listener
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:.+-listener$')
  variables:
    - {name: pod, expression: object.spec}
    - {name: creating, expression: request.operation == 'CREATE'}
    - {name: wanted, expression: namespaceObject.metadata.annotations}
    - name: annotationsBefore
      expression: "variables.creating || !has(oldObject.metadata.annotations) ? {} : oldObject.metadata.annotations"
  validations:
    - message: a sandbox has the containers witness and box, and no others
      expression: variables.pod.containers.map(c, c.name) == ['witness', 'box'] && !has(variables.pod.initContainers)
    - message: a sandbox runs Skep's image and its Honeypot's
      expression: >-
        variables.pod.containers.map(c, c.image) == (variables.creating
          ? [variables.wanted['skep.dev/image'], variables.wanted['skep.dev/sandbox-image']]
          : oldObject.spec.containers.map(c, c.image))
    - message: a sandbox has no token
      expression: >-
        !variables.pod.?automountServiceAccountToken.orValue(true) && variables.pod.serviceAccountName == 'default'
    - message: a sandbox mounts only empty volumes, and takes no variables from elsewhere
      expression: >-
        variables.pod.?volumes.orValue([]).all(v, has(v.emptyDir))
        && variables.pod.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e, !has(e.valueFrom)))
    - message: a sandbox has no access to its host
      expression: >-
        !variables.pod.?hostNetwork.orValue(false) && !variables.pod.?hostPID.orValue(false)
        && !variables.pod.?hostIPC.orValue(false) && !has(variables.pod.resourceClaims)
        && variables.pod.containers.all(c, !has(c.ports))
    # The kubelet makes these requests itself, from outside the pod's policy.
    - message: a sandbox has no probes, and no hooks but commands
      expression: >-
        variables.pod.containers.all(c, !has(c.livenessProbe) && !has(c.readinessProbe) && !has(c.startupProbe)
          && (!has(c.lifecycle) || !has(c.lifecycle.preStop) && c.lifecycle.?postStart.?exec.hasValue()))
    - message: a sandbox has no privileges beyond those of a root shell
      expression: >-
        !variables.pod.?shareProcessNamespace.orValue(false)
        && variables.pod.?securityContext.?seccompProfile.?type.orValue('') == 'RuntimeDefault'
        && variables.pod.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true)
          && !has(c.securityContext.seccompProfile)
          && c.securityContext.?capabilities.?drop.orValue([]) == ['ALL']
          && c.securityContext.capabilities.?add.orValue([]).all(name, name in ['AUDIT_WRITE', 'CHOWN',
            'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'NET_BIND_SERVICE', 'SETGID', 'SETUID', 'SYS_CHROOT']))
    - message: a sandbox has no ping sockets and no cluster DNS
      expression: >-
        variables.pod.dnsPolicy == 'None' && variables.pod.?securityContext.?sysctls.orValue([])
          .exists(s, s.name == 'net.ipv4.ping_group_range' && s.value == '1 0')
    - message: a sandbox has limits, a deadline and an owner, and is never restarted
      expression: >-
        variables.pod.restartPolicy == 'Never' && has(variables.pod.activeDeadlineSeconds)
        && !has(object.metadata.finalizers)
        && object.metadata.?ownerReferences.orValue([]).map(o, o.kind + '/' + o.name) == ['ConfigMap/sandboxes']
        && variables.pod.containers.all(c, has(c.resources.limits)
          && ['cpu', 'memory', 'ephemeral-storage'].all(name, name in c.resources.limits))
    - message: a sandbox runs where and how its Honeypot says
      expression: >-
        !variables.creating || !has(variables.pod.nodeName)
        && !variables.pod.?priorityClassName.orValue('').startsWith('system-')
        && variables.pod.?runtimeClassName.orValue('') == variables.wanted['skep.dev/runtime-class']
        && (!variables.pod.?hostUsers.orValue(true) || variables.wanted['skep.dev/host-users'] == 'true')
        && variables.wanted['skep.dev/node-selector'].split(',').all(term, term == '' || has(variables.pod.nodeSelector)
          && variables.pod.nodeSelector.exists(key, key + '=' + variables.pod.nodeSelector[key] == term))
    # Such an annotation can give a pod a second interface, to which no policy applies.
    - message: a sandbox asks nothing of the network plugin
      expression: >-
        !has(object.metadata.annotations) || object.metadata.annotations.all(key, !key.matches('cni|network')
          || key in variables.annotationsBefore && variables.annotationsBefore[key] == object.metadata.annotations[key])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: skep-listener
  {{- include "skep.kept" . | nindent 2 }}
spec:
  policyName: skep-listener
  validationActions: [Deny]
