# Every YAML key, for the tests of agentconf.
user: jobs
max_queue: 5_000
max_output: 1.5M
keep: 1d 12h
max_disk: 2GiB

x-limits: &limits
  timeout: 10m
  memory: 512M

hosts:
  localhost: {slots: 4}
  big: {slots: 8, urgent: 2}

resources:
  index:
    recover: /opt/repair --all
    user: root

agents:
  unpack:
    command: [/opt/unpack, 010, yes, ""]
    then: scan
  scan:
    <<: *limits
    command: /opt/scan --name 'two words' --
    hosts: [big]
    max: 2
    timeout: 90s
    grace: 1s
    retries: 2
    backoff: 3s
    user: scanner
    dir: /srv
    env: {Z: 1.10, A: yes}
    cpu: 1.5
    tasks: 20
    unit:
      ProtectSystem: strict
      ReadWritePaths: [/srv/a, /srv/b]
    then: [reindex]
  reindex:
    command: /opt/reindex
    hosts: localhost
    coalesce: agent
    debounce: 2s
    uses: [index]
  warm:
    command: /opt/warm
    hosts: localhost
    protocol: line
    input: stdin
    start_timeout: 5s
    silence_timeout: 0
    idle_timeout: 1h
    debounce: 1s
    max_delay: 4s
