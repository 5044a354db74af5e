# Each upload is scanned, two at a time, and one reindex follows the last scan.
hosts:
  localhost: {slots: 4}
agents:
  scan:
    command: [sh, -c, 'sleep 0.1; echo "scanned $1 for $(wc -l <"$RUNNER_TRIGGERS") job(s)"', scan]
    max: 2
    then: [reindex]
  reindex:
    command: [sh, -c, 'echo "reindexed once, after $(wc -l <"$RUNNER_TRIGGERS") scans"']
    coalesce: agent
    debounce: 500ms
