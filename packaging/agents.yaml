# The agents of the system's job runner: see runner-agents(5). The files in
# agents.d/ add to these. After a change, run "runner reload".
#
# Every account can read this file. Keep secrets in a drop-in with mode 0600.

# The account of agents that name none.
#user: runner-job

# How many runs at once. The default is a slot for each CPU.
#hosts:
#  localhost: {slots: 4, urgent: 1}

# What is kept of finished jobs.
#keep: 7d
#max_disk: 1G
#max_output: 64M

agents:
  # "runner exec selftest" prints the account that jobs run as.
  selftest:
    command: [/usr/bin/id]
    coalesce: agent

  # "runner submit scan FILE" runs the command with FILE appended. Jobs for one
  # file collapse into one run.
  #scan:
  #  command: /usr/local/bin/scan --fast --
  #  max: 2
  #  timeout: 10m
  #  retries: 2
  #  memory: 512M
  #  then: [reindex]

  # One run, after two quiet seconds, however many files were scanned.
  #reindex:
  #  command: [/usr/local/bin/reindex]
  #  coalesce: agent
  #  debounce: 2s
