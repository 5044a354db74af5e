# The node's agents: /etc/runner/agents.yaml.
agents:
  publish:
    command: [sh, -c, 'echo "publishing $1 for:"; cat "$RUNNER_TRIGGERS"', publish]
    max: 2
    timeout: 10m
