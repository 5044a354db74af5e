# The agent that the example units use. It goes in /etc/runner/agents.d/.
agents:
  reindex:
    command: [/usr/local/bin/reindex]
    coalesce: agent
