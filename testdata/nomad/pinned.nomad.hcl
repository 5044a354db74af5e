# One copy of this job for each node: nomad job run -var node=NAME pinned.nomad.hcl
variable "node" {
  type = string
}

job "publish-on" {
  id   = "publish-on-${var.node}"
  name = "publish-on-${var.node}"
  type = "batch"

  parameterized {
    meta_required = ["site"]
  }

  constraint {
    attribute = "${node.unique.name}"
    value     = var.node
  }

  group "publish" {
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
      }

      resources {
        cpu    = 1
        memory = 10
      }
    }
  }
}
