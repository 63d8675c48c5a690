# The rules that tag sessions. They are model-written. docs/triage.md describes the format.
#
# A witness's events tell what happened. A command's text is matched too, since a visitor may have had no pod, a
# replayed answer, or no right to do what they tried. In a pattern, {run} stands where a command can start.

- tag: surveyed
  technique: T1082
  interest: 1
  when:
    - event: &typed [command.started, sandbox.refused]
      command: '{run}(uname|nproc|lscpu|lspci|lsblk|lsb_release|dmidecode|hostnamectl|nvidia-smi|uptime|free|df)(\s|[;&|)`]|$)'
    - event: *typed
      command: '/proc/(cpuinfo|meminfo|version|uptime)|/etc/(os-release|issue)'
    - event: process.started
      executable: '/(nproc|lscpu|lspci|lsblk|dmidecode|nvidia-smi|uptime|free)$'

- tag: planted-key
  technique: T1098.004
  interest: 6
  when:
    - event: &written file.captured
      path: '/authorized_keys2?$'
      size: '^[1-9]'
    - event: file.renamed
      target: '/authorized_keys2?$'
    - event: *typed
      command: 'ssh-(rsa|ed25519|dss) .*(>|\btee( -a)? )\s*\S*authorized_keys'

- tag: changed-password
  technique: T1098
  interest: 6
  when:
    - event: privilege.requested
      program: '^passwd$'
      password: '.'
    - event: *typed
      command: '{run}(chpasswd|usermod(\s[^;&|\n]*)?\s(-p|--password))(\s|[;&|)]|$)'
    - event: *typed
      command: '{run}passwd( +\w\S*)? *([;&)>\n]|2>|$)|{run}(echo|printf)\s[^\n]*\|\s*(sudo\s+)?passwd\b'
    - event: process.started
      executable: '/chpasswd$'

- tag: scheduled-job
  technique: T1053.003
  interest: 6
  when:
    - event: privilege.requested
      program: '^crontab$'
      command: '^install$'
    - event: *written
      path: &cron '^/(etc/cron(tab$|\.\w+/)|var/spool/cron/)'
    - event: file.renamed
      target: *cron
    - event: *typed
      command: '{run}crontab( +-u +\S+)?( +(-|[\w./]\S*))? *([;&)>\n]|2>|$)|(>|\btee( -a)? )\s*/(etc/cron|var/spool/cron/)'

- tag: scheduled-job
  technique: T1053.006
  interest: 6
  when:
    - event: *written
      path: '/systemd/(system|user)/[^/]+\.timer$'

- tag: fetched-and-ran
  technique: T1105
  interest: 8
  when:
    - event: *typed
      command: '{run}(wget|curl|tftp|ftpget)\s[^;\n]*[^|]\|\s*(sudo(\s+-\S+)*\s+)?(\S*/)?((ba|da|a)?sh(\s|[;&|)''"]|$)|(perl|python3?)( +-)? *([;&|)>\n]|2>|$))'
    - event: *typed
      command: '{run}((ba|da|a)?sh|eval)\s+(-c\s+)?["'']?(\$\(|<\(|`)\s*(wget|curl)\s'
    - event: *typed
      command: '{run}((wget|tftp|ftpget)\s|curl\s([^;|\n]*\s)?(-\w*[oO]|>)).*{run}(((ba|da|a)?sh|perl|python3?) +[\w./]|(\.|/tmp|/var/tmp|/dev/shm)/\S)'

- tag: fetched-and-ran
  technique: T1105
  interest: 8
  after:
    - event: http.requested
      method: '^GET$'
    - event: *typed
      command: '{run}(wget|curl|tftp|ftpget)\s'
  when:
    - event: process.started
      executable: '^/(tmp|var/tmp|dev/shm|run|root|home|memfd:)'
    - event: process.started
      argv: '^(\S*/)?(((ba|da|a)?sh|perl|python3?) (\./|/tmp/|/var/tmp/|/dev/shm/)|(ba|da|a)?sh \w)'
    - event: *typed
      command: '{run}(((ba|da|a)?sh|perl|python3?) +)?(\.|/tmp|/var/tmp|/dev/shm)/\S'

- tag: read-bait
  technique: T1552.001
  interest: 50
  when:
    - event: bait.read

- tag: used-bait
  technique: T1078
  interest: 70
  when:
    - event: bait.used

- tag: returned
  technique: T1021.004
  interest: 50
  when:
    - event: login.accepted
      planted_by: '.'

- tag: covered-tracks
  technique: T1070.003
  interest: 6
  when:
    - event: *typed
      command: '{run}(history\s+-\w*c|unset\s+[^;&|\n]*HISTFILE|set\s+\+o\s+history|(export\s+)?HIST(FILE=/dev/null|(FILE)?SIZE=0))'
    - event: *typed
      command: '{run}(rm|shred|ln|truncate)\s[^;&|\n]*_history\b|(^|[^>])>\s*\S*\.\w+_history(\s|[;&)]|$)'
    - event: file.deleted
      path: '/\.\w+_history$'

- tag: covered-tracks
  technique: T1070.002
  interest: 6
  when:
    - event: *typed
      command: '{run}(rm|shred|truncate)\s[^;&|\n]*/var/log|(^|[^>])>\s*/var/log/([wb]tmp|lastlog|auth\.log|secure|syslog|messages)'
    - event: file.deleted
      path: '^/var/log/'
    - event: *written
      path: '^/var/log/([wb]tmp|lastlog|auth\.log|secure|syslog|messages)$'
      size: '^0$'
