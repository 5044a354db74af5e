agents:
  thumbs: {command: /opt/thumbs, hosts: big, then: reindex}
user: pictures
