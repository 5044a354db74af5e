# echo 'fixed a typo' | nomad job dispatch -meta site=docs publish -
job "publish" {
  type = "batch"

  parameterized {
    payload       = "optional"
    meta_required = ["site"]
  }

  constraint {
    attribute = "${attr.driver.runner.agents}"
    operator  = "set_contains"
    value     = "publish"
  }

  group "publish" {
    # Leave retries to the agent, which makes one for all members.
    restart {
      attempts = 0
    }
    reschedule {
      attempts = 0
    }

    task "publish" {
      driver = "runner"

      config {
        agent = "publish"
        args  = ["${NOMAD_META_site}"]
        key   = "${NOMAD_META_site}"
      }

      dispatch_payload {
        file = "note"
      }

      # Nomad reserves this while the task waits, too.
      resources {
        cpu    = 1
        memory = 10
      }
    }
  }
}
